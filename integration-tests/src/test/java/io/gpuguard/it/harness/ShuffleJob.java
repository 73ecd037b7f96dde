package io.gpuguard.it.harness;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.function.VoidFunction;
import scala.Tuple2;

/** A job whose map tasks have run on two executors, and which knows if one has run again. */
public final class ShuffleJob {
  public static final int MAPS = 8;

  public final Marks marks;
  private final Cluster cluster;
  private final JavaPairRDD<Integer, Integer> shuffled;

  public ShuffleJob(Cluster cluster) {
    Marks shared = cluster.marks();
    this.cluster = cluster;
    marks = shared;
    cluster.awaitExecutors(2);
    shuffled =
        cluster
            .numbers(MAPS)
            .flatMapToPair(
                i -> {
                  if (!shared.set("map " + i)) {
                    shared.set("map ran again");
                  }
                  // Spark deals the first tasks out in turn, so these two are on different ones.
                  shared.await("map " + (i < 2 ? 1 - i : i));
                  return toEveryReducer(i, MAPS);
                })
            .reduceByKey(Integer::sum, MAPS);
    assertThat(shuffled.count()).isEqualTo(MAPS);
  }

  /** So that each reducer needs every map task's output. */
  static Iterator<Tuple2<Integer, Integer>> toEveryReducer(int map, int reducers) {
    return IntStream.range(0, reducers).mapToObj(key -> new Tuple2<>(key, key * map)).iterator();
  }

  /** Starts the reducers, each of which first does this with its key. */
  public Future<List<Tuple2<Integer, Integer>>> reduce(VoidFunction<Integer> work) {
    return shuffled
        .map(
            pair -> {
              work.call(pair._1());
              return pair;
            })
        .collectAsync();
  }

  /**
   * The first two reducers have fetched when one faults. The rest fetch after its executor's end.
   */
  public void reduceWithOneFault() throws Exception {
    Marks shared = marks;
    int removed = cluster.seen.removals.size();

    Future<List<Tuple2<Integer, Integer>>> job =
        reduce(
            key -> {
              if (!shared.set("first") && shared.set("fault")) {
                Faults.killAndFail();
              }
              shared.await("gone");
            });

    Cluster.await().until(() -> cluster.seen.removals.size() > removed);
    String victim = cluster.seen.lastIncident().get("executorId").asText();
    Cluster.await().until(() -> cluster.processesOf(victim).isEmpty());
    marks.set("gone");
    assertRight(job);
  }

  public void assertRight(Future<List<Tuple2<Integer, Integer>>> job) throws Exception {
    Map<Integer, Integer> answer =
        job.get().stream().collect(Collectors.toMap(Tuple2::_1, Tuple2::_2));
    assertThat(answer)
        .isEqualTo(
            IntStream.range(0, MAPS)
                .boxed()
                .collect(Collectors.toMap(i -> i, i -> i * MAPS * (MAPS - 1) / 2)));
    cluster.settle();
  }

  public boolean ranAMapAgain() {
    return marks.isSet("map ran again");
  }
}
