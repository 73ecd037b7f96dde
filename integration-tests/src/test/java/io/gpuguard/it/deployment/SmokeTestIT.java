package io.gpuguard.it.deployment;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Artifacts;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Processes;
import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The smoke test's jar, through spark-submit, with the plugin given by --jars. */
class SmokeTestIT {
  @TempDir Path directory;

  @Test
  void passesWithThePlugin() throws Exception {
    Processes.Result result =
        submit(
            "--jars",
            Artifacts.plugin(),
            "--conf",
            "spark.plugins=" + Cluster.PLUGIN,
            "--conf",
            "spark.cores.max=2",
            Artifacts.smokeTest());
    assertThat(result.output)
        .contains(
            "exited with code 20",
            "a replacement came",
            "no map task ran again",
            "is on, with action=halt",
            "Off: nothing",
            "PASS");
    assertThat(result.output.contains("simulated")).isEqualTo(!new File("/dev/nvidiactl").exists());
    assertThat(result.status).isZero();
    assertThat(directory.resolve("spark-gpu-guard-smoke-test.log"))
        .content()
        .contains("GPU incident")
        .as("both executors are there first, so that neither can pass for the replacement")
        .satisfies(
            log ->
                assertThat(log.substring(0, log.indexOf("Got job")))
                    .containsSubsequence("Registered executor", "Registered executor"));
  }

  @Test
  void theSameJobDiesWithoutIt() throws Exception {
    Processes.Result result =
        submit("--conf", "spark.plugins=" + Cluster.PLUGIN, Artifacts.smokeTest(), "--unprotected");
    assertThat(result.output).contains("FAIL: the job died", "failed 4 times", "CUDA error 700");
    assertThat(result.status).isOne();
  }

  @Test
  void failsIfThePluginIsMissing() throws Exception {
    Processes.Result off = submit(Artifacts.smokeTest());
    assertThat(off.output).contains("FAIL: the plugin is off");
    assertThat(off.status).isOne();
    Processes.Result noJar =
        submit("--conf", "spark.plugins=" + Cluster.PLUGIN, Artifacts.smokeTest());
    assertThat(noJar.output).contains("FAIL: the plugin's jar is not on the class path");
    assertThat(noJar.status).isOne();
  }

  @Test
  void aDeviceFileWithNoDriverBehindItIsExplained() throws Exception {
    // The loader stops at this, so no driver that the machine has is started.
    Path notALibrary = Files.createFile(directory.resolve("libcuda.so.1"));
    Processes.Result result =
        submit(
            "--conf",
            "spark.executor.extraJavaOptions=-DsmokeTest.device=" + notALibrary,
            "--conf",
            "spark.executor.extraLibraryPath=" + directory,
            "--conf",
            "spark.cores.max=1",
            Artifacts.smokeTest(),
            "--unprotected");
    assertThat(result.output)
        .contains("FAIL: CUDA can't start", "libcuda.so.1 can't be loaded", "leftover");
    assertThat(result.status).isOne();
  }

  private Processes.Result submit(String... arguments) throws Exception {
    ProcessBuilder command =
        new ProcessBuilder(
            Artifacts.repository() + "/bin/spark-submit", "--master", "local-cluster[2,1,1024]");
    command.command().addAll(Arrays.asList(arguments));
    Processes.Result result = Processes.run(command.directory(directory.toFile()), directory);
    result.output = result.output.substring(Math.max(0, result.output.indexOf("\nSpark ") + 1));
    return result;
  }
}
