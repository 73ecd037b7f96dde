package io.gpuguard.it.scenario;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.toList;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.it.harness.Artifacts;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Postgres;
import io.gpuguard.it.harness.SharedCluster;
import io.gpuguard.it.remote.EchoProgram;
import io.gpuguard.it.remote.Marks;
import java.io.File;
import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.commons.io.IOUtils;
import org.apache.spark.api.java.function.MapFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** A JVM task starts a CUDA program, which ignores CUDA's errors. */
class ChildProgramIT extends SharedCluster {
  private Marks marks;

  @BeforeAll
  static void start() throws IOException {
    cluster = new Cluster(1, 2).set("watchdog.interval", 0).start();
  }

  @BeforeEach
  void newMarks() {
    marks = cluster.marks();
  }

  /**
   * It echoes numbers through the GPU. The first to see 7 faults, or each one if the mark has no
   * name.
   */
  private static List<String> program(File mark) {
    return Arrays.asList(
        System.getProperty("java.home") + "/bin/java",
        "-XX:TieredStopAtLevel=1",
        "-cp",
        Artifacts.helpers(),
        EchoProgram.class.getName(),
        mark.getPath());
  }

  @Test
  void aPipedProgramFailsItsTaskAndTheExecutorLives() throws Exception {
    List<String> rows = IntStream.range(0, 20).mapToObj(String::valueOf).collect(toList());
    int removed = cluster.seen.removals.size();
    assertThat(cluster.spark.parallelize(rows, 2).pipe(program(marks.file("fault"))).collect())
        .isEqualTo(rows);
    cluster.settle();
    assertThat(cluster.seen.incidents).hasSize(1);
    JsonNode incident = cluster.seen.lastIncident();
    assertThat(incident.get("cudaCode").asInt()).isEqualTo(700);
    assertThat(incident.at("/pythonWorker/startedByJvmTask").asBoolean()).isTrue();
    assertThat(incident.get("tasks").findValuesAsText("partition")).containsExactly("0");
    assertThat(cluster.seen.removals).hasSize(removed);
  }

  @Test
  void aTaskThatWaitsForAFaultingChildOnEachAttemptIsForgiven() throws Exception {
    List<String> command = program(new File(""));
    int removed = cluster.seen.removals.size();
    assertThat(
            cluster
                .numbers(1)
                .map(i -> start(command).waitFor() != 0 ? "that kernel is no good" : "it works")
                .collect())
        .containsExactly("that kernel is no good");
    cluster.settle();
    assertThat(cluster.seen.incidents)
        .extracting(incident -> incident.at("/pythonWorker/forgiven").asBoolean())
        .containsExactly(false, true);
    assertThat(cluster.seen.removals).hasSize(removed);
  }

  @Test
  void aJdbcTaskThatWaitsForAFaultingChildCommitsNoBlank() throws Exception {
    List<String> command = program(marks.file("fault"));
    MapFunction<Long, Long> blankOnFailure = value -> start(command).waitFor() == 0 ? value : -1;
    Dataset<Long> rows =
        SparkSession.builder().getOrCreate().range(7, 8, 1, 1).map(blankOnFailure, Encoders.LONG());
    try (Postgres postgres = new Postgres()) {
      assertThat(postgres.writeAndReadBack(rows)).containsExactly(7L);
    }
    cluster.settle();
    assertThat(cluster.seen.incidents).hasSize(1);
  }

  @Test
  void aTaskThatTurnsItsEnginesDeathIntoABlankIsStopped() throws Exception {
    List<String> command = program(marks.file("fault"));
    assertThat(
            cluster
                .numbers(1)
                .map(i -> IOUtils.toString(start(command).getInputStream(), UTF_8).trim())
                .collect())
        .containsExactly("7");
    assertThat(cluster.assertOneCleanHalt().at("/exception/message").asText())
        .contains("child process");
  }

  private static Process start(List<String> command) throws IOException {
    Process child = new ProcessBuilder(command).start();
    child.getOutputStream().write("7\n".getBytes(UTF_8));
    child.getOutputStream().close();
    return child;
  }
}
