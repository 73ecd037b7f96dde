package io.gpuguard.it.scenario;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Commands;
import io.gpuguard.it.harness.Observer;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.SimulatedCuda.Control;
import java.io.File;
import java.io.IOException;
import java.nio.file.Path;
import org.apache.commons.io.FileUtils;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** What action=log records of the time after a fault, and what the report makes of it. */
class TrialIT {
  @Test
  void theReportCountsTheJobsAndNamesAnIncidentAfterWhichTheGpuWorked(@TempDir Path shared)
      throws Exception {
    try (Cluster cluster =
        new Cluster(1, 1).set("action", "log").set("incidentDir", shared).start()) {
      cluster.run(1, i -> Faults.useGpu());
      assertThatThrownBy(() -> cluster.run(1, i -> Faults.killAndFail()))
          .hasMessageContaining("failed 4 times");
      Cluster.await().until(() -> !cluster.seen.incidents.isEmpty());
      cluster.run(1, i -> {});
      assertThat(stored(shared)).doesNotContain("\"gpuWorkedAgain\":true");

      cluster.run(
          1,
          i -> {
            SimulatedCuda.open(0);
            Control.KILL.apply(0);
          });
      Cluster.await()
          .ignoreExceptions()
          .until(() -> stored(shared).contains("\"gpuWorkedAgain\":true"));
    }
    assertThat(Commands.run("report", shared))
        .contains(
            "1 failed, 2 ran on and succeeded\n",
            "halted 1 executor, ended 0 workers",
            "worked again: 1",
            Observer.latest.lastIncident().get("id").asText());
  }

  private static String stored(Path shared) throws IOException {
    File file =
        shared.resolve(Observer.latest.lastIncident().get("id").asText() + ".json").toFile();
    return file.exists() ? FileUtils.readFileToString(file, UTF_8) : "";
  }
}
