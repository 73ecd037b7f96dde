package io.gpuguard.it.scenario;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.toList;
import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Artifacts;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.remote.Marks;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.Serializable;
import java.util.List;
import java.util.stream.LongStream;
import org.apache.commons.io.IOUtils;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Programs that JVM tasks start, each case on a cluster of its own. */
@Tag("slow")
class ChildSettingsIT {
  private static final List<Long> ROWS = LongStream.range(0, 100).boxed().collect(toList());

  /**
   * Reads the program to its end, and computes on the CPU where that says ERROR. Each run faults at
   * row 50.
   */
  static List<Long> withAFallback(Cluster on, FaultCode code) {
    String program = Artifacts.echoProgram();
    return on.numbers(1)
        .flatMap(
            i -> {
              Process child = new ProcessBuilder(program, "0").start();
              int fault = code.apply();
              try (PrintWriter in = new PrintWriter(child.getOutputStream())) {
                ROWS.forEach(row -> in.println(row + " " + (row == 50 ? fault : 0)));
              }
              List<String> lines = IOUtils.readLines(child.getInputStream(), UTF_8);
              return LongStream.range(0, lines.size())
                  .mapToObj(
                      row ->
                          lines.get((int) row).equals("ERROR")
                              ? row
                              : Long.parseLong(lines.get((int) row)))
                  .iterator();
            })
        .collect();
  }

  interface FaultCode extends Serializable {
    int apply() throws IOException;
  }

  @Test
  void withTheSettingAJobThatHandlesItsProgramsErrorsRunsAsOnStockSpark() throws Exception {
    try (Cluster cluster = new Cluster(1, 1).set("python.enabled", false).start()) {
      assertThat(withAFallback(cluster, () -> 700)).isEqualTo(ROWS);
      assertThat(cluster.seen.incidents).isEmpty();
    }
  }

  @Test
  void aTrialRecordsEachFaultAndChangesNothing() throws Exception {
    try (Cluster cluster = new Cluster(1, 1).set("action", "log").start()) {
      assertThat(withAFallback(cluster, () -> 700)).isEqualTo(ROWS);
      assertThat(withAFallback(cluster, () -> 710)).isEqualTo(ROWS);
      Cluster.await().until(() -> cluster.seen.incidents.size() == 2);
      assertThat(cluster.seen.incidents)
          .extracting(
              one ->
                  one.get("cudaCode").asInt()
                      + " "
                      + one.get("halted")
                      + " "
                      + one.get("tasks").size())
          .containsExactly("700 false 1", "710 false 1");
    }
  }

  @Test
  void anEccErrorOnTheRetryIsAQuarantine() throws Exception {
    try (Cluster cluster = new Cluster(1, 1).set("quarantine.waitForGpu", "1s").start()) {
      Marks marks = cluster.marks();
      assertThat(
              withAFallback(
                  cluster, () -> marks.set("first") ? 700 : marks.set("second") ? 214 : 0))
          .isEqualTo(ROWS);
      assertThat(cluster.seen.incidents)
          .extracting(one -> one.get("cudaCode").asInt())
          .containsExactly(700, 214);
      assertThat(cluster.seen.quarantines).hasSize(1);
    }
  }
}
