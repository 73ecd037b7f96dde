package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.ShuffleJob;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.it.remote.Saboteur;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Future;
import java.util.concurrent.locks.LockSupport;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.storage.StorageLevel;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import scala.Tuple2;

/** A drain that is held up. Executor 0 is the one that faults, and 1 is frozen meanwhile. */
class ObstructedDrainIT {
  private static final int GARBAGE = -1;

  /** With a local checkpoint on every executor, a drain always has something to hand on. */
  private static JavaRDD<Integer> irreplaceable(Cluster cluster, int executors, int slots) {
    Marks marks = cluster.marks();
    cluster.awaitExecutors(executors);
    JavaRDD<Integer> kept =
        cluster
            .numbers(slots)
            .map(
                i -> {
                  marks.set("" + i);
                  for (int other = 0; other < slots; other++) {
                    marks.await("" + other);
                  }
                  return i;
                })
            .persist(StorageLevel.DISK_ONLY());
    kept.rdd().localCheckpoint();
    kept.count();
    return kept;
  }

  private static boolean onTheFirstExecutor() {
    return SparkEnv.get().executorId().equals("0");
  }

  @Test
  @Tag("slow")
  void itExitsAtTheTimeOutThoughItsPeerIsSlowAndItsDriverStuck() throws Exception {
    try (Cluster cluster = new Cluster(2, 1).draining("3s").start()) {
      JavaRDD<Integer> kept = irreplaceable(cluster, 2, 2);
      ShuffleJob job = new ShuffleJob(cluster);
      Marks marks = job.marks;
      Future<List<Tuple2<Integer, Integer>>> reducers =
          job.reduce(
              key -> {
                if (onTheFirstExecutor()) {
                  marks.set("ready");
                  marks.await("frozen");
                  stickTheDriverLater(marks);
                  Faults.killAndFail();
                }
                marks.await("ready");
              });
      marks.await("ready");
      cluster.signal("1", "STOP");
      try {
        marks.set("frozen");
        Cluster.await().until(() -> !cluster.seen.incidents.isEmpty());
        marks.set("draining");
        Cluster.await().until(() -> cluster.log.workers.indexOf("/0 finished") >= 0);
        assertThat(cluster.log.workers).containsPattern("/0 finished .* exitStatus 20\n");
      } finally {
        cluster.signal("1", "CONT");
        Saboteur.DRIVER_STUCK.set(false);
      }
      assertThat(marks.isSet("driver stuck")).isTrue();
      job.assertRight(reducers);
      assertThat(cluster.seen.incidents).hasSize(1);
      assertThat(cluster.seen.charged).hasValue(0);
      Cluster.await().until(() -> !cluster.seen.drains.isEmpty());
      assertThat(cluster.seen.drains.get(0).get("outcome").asText())
          .isIn("timed_out", "executor_lost");
      kept.unpersist();
    }
  }

  private static void stickTheDriverLater(Marks marks) {
    new Thread(
            () -> {
              try {
                marks.await("draining");
                Saboteur.executor.send(marks);
              } catch (Exception e) {
                throw new IllegalStateException(e);
              }
            })
        .start();
  }

  /** Executor 1's task keeps the stage open, 2 runs the retry, and 0 all the others. */
  @Test
  void aRetryThatEndsBeforeTheDrainIsNotRunAThirdTime() throws Exception {
    try (Cluster cluster = new Cluster(3, 1).draining("1h").start()) {
      Marks marks = cluster.marks();
      JavaRDD<Integer> kept = irreplaceable(cluster, 3, 3);
      cluster.settle();
      cluster.seen.succeeded.set(0);
      int maps = 12;
      Future<List<Tuple2<Integer, Integer>>> sum =
          cluster
              .numbers(maps)
              .mapToPair(
                  i -> {
                    if (!onTheFirstExecutor()) {
                      marks.await(SparkEnv.get().executorId().equals("1") ? "gone" : "frozen");
                    } else if (i == maps - 1) {
                      marks.set("ready");
                      marks.await("frozen");
                      Faults.killAndFail();
                    }
                    return new Tuple2<>(0, marks.set("map " + i) ? i : GARBAGE);
                  })
              .reduceByKey(Integer::sum, 1)
              .collectAsync();
      marks.await("ready");
      cluster.signal("1", "STOP");
      try {
        marks.set("frozen");
        Cluster.await().until(() -> cluster.seen.succeeded.get() == maps - 1);
        assertThat(cluster.seen.removals).as("it is still draining").isEmpty();
      } finally {
        cluster.signal("1", "CONT");
      }
      cluster.awaitExit("0", 20);
      marks.set("gone");
      assertThat(sum.get()).containsExactly(new Tuple2<>(0, maps * (maps - 1) / 2));
      assertThat(kept.collect()).containsExactly(0, 1, 2);
    }
  }

  /** The heartbeat is short, because one would have the executor offer all its blocks again. */
  @Test
  @Tag("slow")
  void itsTasksAreStoppedWhateverTheyDoAndItsBlocksAreNeverOfferedAgain() throws Exception {
    try (Cluster cluster =
        new Cluster(2, 3)
            .draining("1h")
            .set("spark.executor.heartbeatInterval", "200ms")
            .set("spark.executor.heartbeat.maxFailures", 10_000)
            .start()) {
      JavaRDD<Integer> kept = irreplaceable(cluster, 2, 6);
      // Used to the end, or Spark would clean its shuffle up and leave nothing to drain.
      ShuffleJob shuffle = new ShuffleJob(cluster);
      Marks marks = shuffle.marks;
      JavaRDD<Integer> cached =
          cluster
              .numbers(6)
              .mapPartitions(
                  rows -> {
                    int row = rows.next();
                    int value = onTheFirstExecutor() ? misbehave(marks) : awaitAll(marks, row);
                    return Arrays.asList(value).iterator();
                  })
              .persist(StorageLevel.MEMORY_ONLY_SER());
      Future<List<Integer>> job = cached.collectAsync();
      marks.await("third");
      cluster.signal("1", "STOP");
      marks.set("frozen");
      try {
        Cluster.await().until(() -> cluster.seen.spared.get() == 3);
        marks.set("draining");
        Cluster.await()
            .until(
                () ->
                    cluster.executorLog("0").contains("Issue communicating with driver")
                        || !cluster.seen.removals.isEmpty()
                        || isOffered(cluster));
        assertThat(isOffered(cluster)).as("the driver would send readers to it").isFalse();
        assertThat(marks.isSet("stored")).as("a task went on beside its retry").isFalse();
        assertThat(cluster.seen.removals).as("it is still draining").isEmpty();
      } finally {
        // The drain's only peer dies.
        cluster.signal("1", "KILL");
      }
      cluster.awaitExit("0", 20);
      cluster.awaitDrain("refused");
      assertThat(job.get()).containsExactly(0, 1, 2, 3, 4, 5);
      assertThat(cached.collect()).containsExactly(0, 1, 2, 3, 4, 5);
      shuffle.assertRight(shuffle.reduce(key -> {}));
      kept.unpersist();
    }
  }

  private static boolean isOffered(Cluster cluster) {
    return cluster
        .spark
        .sc()
        .env()
        .blockManager()
        .master()
        .getMemoryStatus()
        .keys()
        .mkString()
        .contains("BlockManagerId(0,");
  }

  private static int awaitAll(Marks marks, int value) throws Exception {
    marks.await("third");
    return value;
  }

  /** One task faults, one can be interrupted, and one ignores that and returns garbage later. */
  private static int misbehave(Marks marks) throws Exception {
    if (marks.set("first")) {
      marks.await("frozen");
      Faults.killAndFail();
    } else if (marks.set("second")) {
      Faults.waitForever();
    }
    marks.set("third");
    while (!marks.isSet("draining")) {
      Thread.interrupted();
      LockSupport.parkNanos(5_000_000);
    }
    marks.set("stored");
    return GARBAGE;
  }
}
