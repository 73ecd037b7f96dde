package io.gpuguard.it.scenario;

import static java.util.stream.Collectors.toList;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.it.harness.Artifacts;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Processes;
import io.gpuguard.it.harness.SharedCluster;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.it.remote.Programs;
import io.gpuguard.simulated.SimulatedCuda;
import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import java.util.stream.LongStream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** A JVM task starts a CUDA program, which ignores CUDA's errors. */
class ChildProgramIT extends SharedCluster {
  private static final List<Long> ROWS = LongStream.range(0, 100).boxed().collect(toList());

  @BeforeAll
  static void start() throws IOException {
    cluster =
        new Cluster(1, 2).set("watchdog.interval", 0).set("maxIncidentsPerPartition", 2).start();
  }

  @Test
  void aPipedProgramsFaultHaltsTheExecutorAndNamesTheProgram() throws Exception {
    Marks marks = cluster.marks();
    assertThat(
            cluster
                .spark
                .parallelize(ROWS, 2)
                .map(row -> row + " " + (row == 7 && marks.set("fault") ? 700 : 0))
                .pipe(Arrays.asList(Artifacts.echoProgram(), "0"))
                .map(Long::valueOf)
                .collect())
        .isEqualTo(ROWS);

    JsonNode incident = cluster.assertOneCleanHalt();
    assertThat(incident.get("cudaCode").asInt()).isEqualTo(700);
    assertThat(incident.get("cudaFunction").asText()).isEqualTo("cuCtxSynchronize");
    assertThat(incident.at("/program/command").asText()).contains("echo_program");
    assertThat(incident.at("/gpu/uuid").asText()).isEqualTo(SimulatedCuda.uuid(0));
    assertThat(incident.has("jobsThatMayHaveSentWrongRows")).isFalse();
    Cluster.await()
        .until(() -> Processes.read(incident.at("/program/pid").asText(), "cmdline").isEmpty());
  }

  @Test
  void aJobThatHandlesItsProgramsErrorsFailsAndIsToldOfTheSetting() {
    assertThatThrownBy(() -> ChildSettingsIT.withAFallback(cluster, () -> 700))
        .hasMessageContaining("spark.gpuGuard.python.enabled=false");
  }

  @Test
  void aServerUnderARestartLoopIsEndedAtEachFault() throws Exception {
    for (int fault = 0; fault < 2; fault++) {
      forgetEarlierTests();
      Marks marks = cluster.marks();
      Programs programs = new Programs(marks, 0);
      try {
        assertThat(
                cluster
                    .spark
                    .parallelize(ROWS, 2)
                    .map(
                        row ->
                            programs.askingTheServer(0, row, row == 7 && marks.set("fault")).call())
                    .collect())
            .isEqualTo(ROWS);
        String server = cluster.assertOneCleanHalt().at("/program/pid").asText();
        Cluster.await().until(() -> Processes.read(server, "cmdline").isEmpty());
      } finally {
        marks.set("done");
      }
    }
  }
}
