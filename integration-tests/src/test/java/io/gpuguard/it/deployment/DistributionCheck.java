package io.gpuguard.it.deployment;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Artifacts;
import io.gpuguard.it.harness.Processes;
import io.gpuguard.it.harness.Standalone;
import io.gpuguard.it.remote.HastyExit;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A real spark-submit, master and workers. bin/check deployments runs it. */
class DistributionCheck {
  @TempDir Path directory;

  @Test
  void smokeTestWithTheJarOnExtraClassPath() throws Exception {
    try (Standalone cluster = new Standalone(Distribution.HOME, directory)) {
      Processes.Result result =
          Distribution.submit(
              directory,
              cluster.url,
              "--driver-class-path",
              Artifacts.plugin(),
              "--conf",
              "spark.executor.extraClassPath=" + Artifacts.plugin(),
              Artifacts.smokeTest());
      assertThat(result.output).contains("on spark://", "PASS");
      assertThat(result.status).isZero();
    }
  }

  @Test
  void theRecordsAreClosedThoughSparkNeverShutsThePluginDown() throws Exception {
    Processes.Result result =
        Distribution.submit(
            directory,
            "local-cluster[2,1,1024]",
            "--jars",
            Artifacts.plugin(),
            "--class",
            HastyExit.class.getName(),
            "--driver-class-path",
            Artifacts.helpers(),
            "--conf",
            "spark.executor.extraClassPath=" + Artifacts.helpers(),
            Artifacts.smokeTest());
    assertThat(result.output).containsOnlyOnce("saw 1 GPU incident(s)");
    assertThat(result.status).isZero();
  }

  @Test
  void pyspark() throws Exception {
    try (Standalone cluster = new Standalone(Distribution.HOME, directory)) {
      Processes.Result result =
          Distribution.submit(
              directory,
              cluster.url,
              "--jars",
              Artifacts.plugin(),
              "--driver-class-path",
              Artifacts.helpers(),
              "--conf",
              "spark.executor.extraClassPath=" + Artifacts.helpers(),
              "--conf",
              "spark.sql.warehouse.dir=" + directory,
              Artifacts.tests() + "/faults.py");
      assertThat(result.output)
          .contains("after a worker's error: 45", "after the JVM's fault: 45")
          .containsOnlyOnce("saw 1 GPU incident(s)");
      assertThat(result.output.indexOf("GPU incident:"))
          .isGreaterThan(result.output.indexOf("after a worker's error: 45"));
      assertThat(result.status).isZero();
    }
  }
}
