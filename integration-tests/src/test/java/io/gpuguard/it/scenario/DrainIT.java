package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Observer;
import io.gpuguard.it.harness.SharedCluster;
import io.gpuguard.it.harness.ShuffleJob;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.function.MapFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.storage.StorageLevel;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.MethodOrderer;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestMethodOrder;
import scala.Tuple2;

/** A dead executor hands on what it has. The time-out is so long that no test could wait for it. */
@TestMethodOrder(MethodOrderer.OrderAnnotation.class)
class DrainIT extends SharedCluster {
  private static final int GARBAGE = -1000;

  @BeforeAll
  static void start() throws IOException {
    cluster = new Cluster(2, 1).draining("1h").set("watchdog.interval", 0);
    cluster.set("incidentDir", cluster.directory.resolve("incidents")).start();
  }

  @BeforeEach
  void bothExecutorsAreAtWork() {
    counted(cluster.marks(), "up").count();
  }

  @Test
  @Order(1)
  void withNothingToHandOnItExitsAtOnce() throws Exception {
    cluster.runOnce(Faults::killAndFail);
    assertThat(cluster.assertOneCleanHalt().at("/drain/outcome").asText())
        .isEqualTo("nothing_to_hand_on");
  }

  @Test
  @Order(2)
  @Tag("promise")
  void aFaultAmongReducersRunsNoMapTaskAgain() throws Exception {
    ShuffleJob job = new ShuffleJob(cluster);
    job.reduceWithOneFault();
    String id = cluster.assertOneCleanHalt().get("id").asText();
    assertThat(job.ranAMapAgain()).isFalse();
    assertThat(cluster.seen.fetchFailures).as("later reducers knew where to fetch").hasValue(0);

    JsonNode drain = cluster.awaitDrain("complete");
    int saved = drain.get("mapOutputsSaved").asInt();
    assertThat(saved).isPositive().isEqualTo(drain.get("mapOutputs").asInt());
    assertThat(cluster.metric("drain.mapOutputs")).isEqualTo(saved);
    assertThat(cluster.metric("drain.bytes")).isPositive().isEqualTo(drain.get("bytes").asLong());
    Path file = cluster.directory.resolve("incidents/" + id + ".json");
    Cluster.await()
        .untilAsserted(
            () -> {
              assertThat(Observer.parse(Files.readAllLines(file).get(0)).get("drain"))
                  .isEqualTo(drain);
              assertThat(cluster.log.text()).contains("It saved " + saved + " of " + saved);
            });
  }

  /** The task that faults finishes its files, and has run others on its executor before. */
  @Test
  void aHeldMapTasksOutputStaysBehindAndNoOtherRunsAgain() throws Exception {
    Marks marks = cluster.marks();
    List<Tuple2<Integer, Integer>> sum =
        cluster
            .numbers(8)
            .mapToPair(
                i -> {
                  if (isNotItsExecutorsFirst(marks) && marks.set("fault")) {
                    marks.set("held " + TaskContext.get().taskAttemptId());
                    Faults.killContext();
                    return new Tuple2<>(0, GARBAGE);
                  }
                  return new Tuple2<>(0, marks.set("map " + i) ? i : GARBAGE);
                })
            .reduceByKey(Integer::sum, 1)
            .collect();
    assertThat(sum).containsExactly(new Tuple2<>(0, 28));
    long held = cluster.assertOneCleanHalt().at("/tasks/0/taskId").asLong();
    assertThat(marks.isSet("held " + held)).isTrue();
    assertThat(cluster.awaitDrain("complete").get("mapOutputsSaved").asInt()).isPositive();
    bothExecutorsAreAtWork();
    cluster.run(4, i -> requireNoFile("(?s).*shuffle_\\d+_" + held + "_.*"));
  }

  private static boolean isNotItsExecutorsFirst(Marks marks) throws IOException {
    return !marks.set("on " + SparkEnv.get().executorId());
  }

  private static void requireNoFile(String pattern) throws ReflectiveOperationException {
    // By name, because each Scala version returns another Seq.
    Object disk = SparkEnv.get().blockManager().diskBlockManager();
    Object all = disk.getClass().getMethod("getAllFiles").invoke(disk);
    String files = ((scala.collection.Iterable<?>) all).mkString(" ");
    if (files.matches(pattern)) {
      throw new IllegalStateException("a held task's file was handed on: " + files);
    }
  }

  @Test
  void cachedBlocksGoTooWhereTheyAreSafe() throws Exception {
    Marks marks = cluster.marks();
    JavaRDD<Integer> bytes = counted(marks, "bytes").persist(StorageLevel.MEMORY_ONLY_SER());
    JavaRDD<Integer> objects = counted(marks, "objects").persist(StorageLevel.MEMORY_ONLY());
    Dataset<Long> table =
        SparkSession.builder()
            .getOrCreate()
            .range(0, 2, 1, 2)
            .map(
                (MapFunction<Long, Long>) i -> (long) count(marks, "table", i.intValue()),
                Encoders.LONG())
            .cache();
    Runnable readAll =
        () -> {
          assertThat(bytes.collect()).containsExactly(0, 1);
          assertThat(objects.collect()).containsExactly(0, 1);
          assertThat(table.collectAsList()).containsExactly(0L, 1L);
        };
    readAll.run();

    JavaRDD<Integer> garbage =
        cluster
            .numbers(1)
            .map(
                i -> {
                  if (marks.set("fault")) {
                    Faults.killContext();
                    return GARBAGE;
                  }
                  return i;
                })
            .persist(StorageLevel.MEMORY_ONLY_SER());
    assertThat(garbage.collect()).containsExactly(0);
    cluster.assertOneCleanHalt();
    JsonNode drain = cluster.awaitDrain("complete");
    assertThat(drain.get("cachedBlocks").asInt()).isEqualTo(2);
    assertThat(drain.get("cachedBlocksSaved").asInt()).isEqualTo(2);
    readAll.run();
    assertThat(garbage.collect()).containsExactly(0);
    assertThat(marks.isSet("bytes again") || marks.isSet("table again")).isFalse();
    assertThat(marks.isSet("objects again")).isTrue();
  }

  private static JavaRDD<Integer> counted(Marks marks, String name) {
    return cluster.numbers(2).map(i -> count(marks, name, i));
  }

  /** The two partitions meet, so each executor has one. */
  private static int count(Marks marks, String name, int i) throws Exception {
    if (!marks.set(name + i)) {
      marks.set(name + " again");
    }
    marks.await(name + (1 - i));
    return i;
  }

  @Test
  @Order(Integer.MAX_VALUE)
  @Tag("slow")
  void twoThatDrainAtOnceBothExit() throws Exception {
    ShuffleJob job = new ShuffleJob(cluster);
    Marks marks = job.marks;
    job.assertRight(
        job.reduce(
            key -> {
              if (key < 2 && marks.set("fault " + key)) {
                marks.await("fault " + (1 - key));
                Faults.killAndFail();
              }
            }));
    assertThat(cluster.seen.incidents).hasSize(2);
    cluster.seen.incidents.forEach(i -> cluster.awaitExit(i.get("executorId").asText(), 20));
    assertThat(cluster.seen.charged).hasValue(0);
  }
}
