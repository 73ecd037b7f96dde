package io.gpuguard.driver;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.record.Incident;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The reasons are Spark's own words, from its standalone, YARN and Kubernetes backends. */
class UnreportedExitsTest {
  private final ExecutorStatus status = new ExecutorStatus();
  private final List<Incident> incidents = new ArrayList<>();

  private void lose(String... reasons) {
    Map<String, ExecutorStatus> live = new HashMap<>(Collections.singletonMap("1", status));
    UnreportedExits exits = new UnreportedExits(Incident::new, incidents::add);
    for (String reason : reasons) {
      exits.executorRemoved("1", reason, live.get("1"), null);
      live.clear();
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "Command exited with code 134|134",
        "Remote RPC client disassociated.;Command exited with code 139|139",
        "Executor heartbeat timed out after 130 ms;Command exited with code 20|20",
        "Container from a bad node: c1 on host: h. Exit status: 135. Diagnostics: preempted|135",
        "The executor with id 1 exited with exit code 134(SIGABRT, JVM abort).|134",
        "Executor decommission: spark-gpu-guard withholds it;Command exited with code 134|134",
        "Command exited with code 137|",
        "Command exited with code 52|",
        "Container marked as failed. Exit status: 1. Diagnostics: Exit status: 134|",
        "Container c1 on host: h was preempted.;Command exited with code 134|",
        "Executor decommission.;Command exited with code 134|",
        "Executor killed by driver.;Command exited with code 134|"
      })
  void onlyACrashOrExit20IsAnIncident(String reasons, Integer code) {
    status.usesGpu = true;
    lose(reasons.split(";"));
    assertThat(incidents)
        .extracting(incident -> incident.exit.code)
        .isEqualTo(code == null ? Collections.emptyList() : Arrays.asList(code));
  }

  @Test
  void notWithoutAGpuNorWhereAHeapErrorLooksTheSame() {
    lose("Command exited with code 134");
    status.usesGpu = true;
    status.abortsOnFullHeap = true;
    lose("Command exited with code 134");
    assertThat(incidents).isEmpty();
  }

  @Test
  void aCrashFileIsNamedOnlyIfItIsThere(@TempDir Path folder) throws IOException {
    status.usesGpu = true;
    status.crashFile = folder + "/hs_err_pid1.log";
    lose("Command exited with code 134");
    Files.createFile(Paths.get(status.crashFile));
    lose("Command exited with code 134");
    assertThat(incidents)
        .extracting(incident -> incident.exit.crashFile)
        .containsExactly(null, status.crashFile);
  }
}
