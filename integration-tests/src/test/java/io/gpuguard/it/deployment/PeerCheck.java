package io.gpuguard.it.deployment;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.RapidsHook;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Beside spark-rapids' hook. bin/deployments runs it. */
class PeerCheck {
  private static final String RAPIDS = RapidsHook.class.getName();

  @Test
  void theHookAloneDoesExit() throws Exception {
    try (Cluster cluster = new Cluster(1, 1).set("spark.plugins", RAPIDS).start()) {
      cluster.runOnce(
          () -> {
            throw Faults.fatal();
          });
      cluster.awaitExit("0", 20);
      assertThat(cluster.stderr("0")).contains("Stopping the Executor");
      assertThat(cluster.seen.charged).hasValue(1);
    }
  }

  @ParameterizedTest(name = "guard first: {0}")
  @ValueSource(booleans = {true, false})
  void togetherThereIsOneExitAndOneIncident(boolean guardFirst) throws Exception {
    String plugins = guardFirst ? Cluster.PLUGIN + "," + RAPIDS : RAPIDS + "," + Cluster.PLUGIN;
    try (Cluster cluster = new Cluster(1, 1).set("spark.plugins", plugins).start()) {
      cluster.runOnce(
          () -> {
            throw Faults.fatal();
          });
      cluster.assertOneCleanHalt();
      assertThat(cluster.seen.removals).hasSize(1);
      assertThat(cluster.stderr("0")).doesNotContain("Stopping the Executor");
    }
  }
}
