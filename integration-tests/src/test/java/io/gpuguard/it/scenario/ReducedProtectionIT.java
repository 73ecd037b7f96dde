package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.simulated.SimulatedCuda.Control;
import java.io.IOException;
import org.junit.jupiter.api.Test;

/** Machines and settings that leave the plugin less to work with. */
class ReducedProtectionIT {
  @Test
  void noGpuNoDriverAndNoCudf() throws Exception {
    try (Cluster cluster = new Cluster(1, 1).classPath().set("probe.timeout", "100ms").start()) {
      cluster.runOnce(
          () -> {
            throw new IOException("no driver is loaded");
          });
      cluster.runOnce(
          () -> {
            Control.RESET.apply();
            throw new IOException("the driver is loaded, but not initialised");
          });
      assertThat(cluster.seen.charged).hasValue(2);
      assertThat(cluster.metric("executors.noContext")).isOne();

      cluster.runOnce(
          () -> {
            Faults.useGpu();
            Control.HANG.apply(1);
            throw new IOException("a blocked probe");
          });
      Cluster.await()
          .until(
              () ->
                  cluster.metric("executors.probeBlocked") == 1
                      && cluster.stderr("0").contains("has been blocked"));
      cluster.runOnce(
          () -> {
            throw new IOException("and again");
          });
      assertThat(cluster.stderr("0"))
          .containsOnlyOnce("probe has been blocked")
          .doesNotContain("could not");
      assertThat(cluster.metric("executors.probeTimeouts")).isPositive();
      assertThat(cluster.seen.removals).isEmpty();

      cluster.runOnce(
          () -> {
            Control.HANG.apply(0);
            Faults.killAndFail();
          });
      cluster.awaitExit("0", 20);
    }
  }

  @Test
  void withoutTheShimTypesAreStillCaught() throws Exception {
    try (Cluster cluster = new Cluster(1, 1).set("native.dir", "/proc/nowhere").start()) {
      cluster.awaitExecutors(1);
      assertThat(cluster.metric("executors.typesOnly")).isOne();
      Cluster.await()
          .untilAsserted(
              () ->
                  assertThat(cluster.log.text())
                      .containsSubsequence("Off: nothing.")
                      .containsSubsequence(
                          "has these features turned off", "the probe (", "/proc/nowhere"));
      Cluster.await()
          .untilAsserted(
              () ->
                  assertThat(cluster.metric("protectionOff"))
                      .as("the probe, and watching Python")
                      .isEqualTo(2));
      cluster.runOnce(
          () -> {
            throw Faults.fatal();
          });
      cluster.assertOneCleanHalt();
      assertThat(cluster.stderr("0"))
          .containsOnlyOnce("can't be loaded from /proc/nowhere")
          .contains("Set spark.gpuGuard.native.dir", "catching cuDF's fatal exceptions only");
    }
  }

  @Test
  void actionLogReportsAndChangesNothing() throws Exception {
    try (Cluster cluster =
        new Cluster(1, 1).set("action", " LOG ").set("maxIncidentsPerPartition", 1).start()) {
      assertThatThrownBy(() -> cluster.run(1, i -> Faults.killAndFail()))
          .hasMessageContaining("failed 4 times");
      Cluster.await().until(() -> cluster.log.text().contains("would have halted executor 0"));
      cluster.run(1, i -> {});
      assertThat(cluster.seen.incidents).hasSize(1);
      assertThat(cluster.seen.lastIncident().get("halted").asBoolean()).isFalse();
      assertThat(cluster.seen.removals).isEmpty();
    }
  }
}
