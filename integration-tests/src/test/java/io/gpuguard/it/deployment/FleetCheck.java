package io.gpuguard.it.deployment;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Commands;
import io.gpuguard.it.harness.HistoryServer;
import io.gpuguard.it.harness.Observer;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.SimulatedNvml;
import io.gpuguard.simulated.SimulatedNvml.State;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** One application after another on two GPUs, with nothing in common but a directory. */
class FleetCheck {
  private static final String BAD = SimulatedCuda.uuid(0);

  @TempDir Path shared;

  private Cluster application() throws IOException {
    return Cluster.withGpus(2, 1)
        .withNvml()
        .set("incidentDir", shared)
        .set("quarantine.shared", true);
  }

  /** Returns the executors that each lost. GPU 0 fails every task, and gets one if it can. */
  private List<Integer> losses(int applications) throws Exception {
    List<Integer> lost = new ArrayList<>();
    for (int n = 0; n < applications; n++) {
      try (Cluster cluster = application().start()) {
        Cluster.await()
            .until(
                () ->
                    cluster.metric("executors.noContext") + cluster.metric("executors.parked")
                        == 2);
        Marks marks = cluster.marks();
        boolean withheld = n > 0;
        cluster.run(
            2,
            i -> {
              if (Faults.myGpu() == 0) {
                marks.set("fault");
                SimulatedNvml.ofThisProcess().set(0, State.ECC, 1);
                Faults.killAndFail();
              } else if (!withheld) {
                marks.await("fault");
              }
            });
        lost.add(cluster.seen.removals.size());
        // Until the driver's next tick, its executor may only be waiting to start.
        Cluster.await().until(() -> !withheld || cluster.metric("executors.parked") == 1);
      }
    }
    return lost;
  }

  @Test
  void applicationsLoseOneExecutorBetweenThem() throws Exception {
    assertThat(losses(3)).containsExactly(1, 0, 0);
    assertThat(Commands.run("report", shared))
        .contains("Cordon and reset: " + BAD, "in force", System.getProperty("user.name"))
        .doesNotContain("compute-sanitizer", "skipped");
  }

  @Test
  void anOperatorsWordReachesARunningApplicationAndSparksOwnUi(@TempDir Path logs)
      throws Exception {
    Path events = Files.createDirectory(logs.resolve("events"));
    String id;
    try (Cluster cluster =
        application()
            .set("spark.eventLog.enabled", true)
            .set("spark.eventLog.dir", events)
            .start()) {
      id = cluster.spark.sc().applicationId();
      cluster.awaitExecutors(2);
      cluster.nvml.set(1, State.RECOVERY_ACTION, 4);
      cluster.nvml.raiseXid(1, 13);
      Cluster.await()
          .until(() -> isExcluded(cluster, "1") && shared.resolve("quarantines").toFile().exists());
      assertThat(isExcluded(cluster, "0")).isFalse();

      cluster.nvml.set(1, State.RECOVERY_ACTION, 0);
      Commands.run("quarantine", shared, "release", SimulatedCuda.uuid(1));
      Commands.run("quarantine", shared, "add", BAD, "--host", "127.0.0.1", "--reason", "RMA 17");
      Cluster.await().until(() -> isExcluded(cluster, "0") && cluster.seen.added.contains("2"));
      cluster.run(4, i -> Marks.until(() -> Faults.myGpu() == 1));
      assertThat(cluster.log.text()).contains("RMA 17");
    }
    try (HistoryServer history = new HistoryServer(events, id)) {
      assertThat(Observer.parse(history.text("/allexecutors")))
          .filteredOn(executor -> executor.get("isExcluded").asBoolean())
          .extracting(executor -> executor.get("id").asText())
          .containsExactly("0");
    }
  }

  private static boolean isExcluded(Cluster cluster, String executor) {
    return cluster.spark.sc().statusStore().executorSummary(executor).isExcluded();
  }

  @Test
  void aMissingDirectoryCostsAWarning() throws Exception {
    try (Cluster cluster = application().set("incidentDir", "nofs://store/gpu").start()) {
      cluster.run(2, i -> Faults.useGpu());
      assertThat(cluster.log.text()).containsOnlyOnce("can't read the shared quarantines");
    }
  }

  @Test
  void aTrialRecordsWhatItWouldHaveDoneAndBindsNobody() throws Exception {
    Cluster setUp = application().set("action", "log");
    setUp.nvml.set(0, State.RECOVERY_ACTION, 1);
    try (Cluster cluster = setUp.start()) {
      cluster.awaitExecutors(2);
      Cluster.await().until(() -> cluster.log.text().contains("Would have quarantined " + BAD));
      assertThat(cluster.seen.quarantines).isEmpty();
    }
    assertThat(Commands.run("quarantine", shared, "list")).contains("No GPU is quarantined.");
    String output = Commands.run("report", "--json", shared);
    JsonNode report = Observer.parse(output.substring(output.indexOf('{')));
    assertThat(report.get("wouldQuarantine")).hasSize(1);
    assertThat(report.get("quarantines")).isEmpty();
  }
}
