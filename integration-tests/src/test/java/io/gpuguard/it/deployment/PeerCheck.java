package io.gpuguard.it.deployment;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Artifacts;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Processes;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.FaultyJobs;
import io.gpuguard.it.remote.RapidsHook;
import java.io.File;
import java.nio.file.Path;
import org.junit.jupiter.api.Assumptions;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Beside spark-rapids' hook. bin/check deployments runs it. */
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

  /** The whole released plugin. With no driver here, its init meets a real CudaFatalException. */
  @Test
  void itsInitFailsOnTheOnlyGpu(@TempDir Path directory) throws Exception {
    Assumptions.assumeFalse(new File("/dev/nvidiactl").exists(), "with a driver, it starts");
    String path =
        String.join(":", Artifacts.plugin(), System.getenv("RAPIDS_JAR"), Artifacts.helpers());
    Processes.Result result =
        Distribution.submit(
            directory,
            "local-cluster[1,1,1024]",
            "--class",
            FaultyJobs.class.getName(),
            "--driver-class-path",
            path,
            "--conf",
            "spark.executor.extraClassPath=" + path,
            "--conf",
            "spark.plugins=" + Cluster.PLUGIN + ",com.nvidia.spark.SQLPlugin",
            "--conf",
            "spark.executorEnv.CUDA_VISIBLE_DEVICES=0",
            Artifacts.smokeTest(),
            "1");
    assertThat(result.output)
        .contains(
            "cudaErrorInsufficientDriver (35): ai.rapids.cudf.CudaFatalException",
            "Blame: host",
            "undid its work 4 times",
            "and 0 quarantine(s)");
    assertThat(result.status).isOne();
  }
}
