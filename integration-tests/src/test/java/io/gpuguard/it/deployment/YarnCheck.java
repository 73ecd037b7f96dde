package io.gpuguard.it.deployment;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Artifacts;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Processes;
import io.gpuguard.it.remote.FaultyJobs;
import io.gpuguard.simulated.SimulatedNvml;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Hadoop's mini cluster, with real containers. bin/check deployments runs it. */
class YarnCheck {
  private static final String WARNING =
      "spark-gpu-guard: Each halt counts toward spark.executor.maxNumFailures";

  @TempDir static Path directory;
  private static MiniYARNCluster yarn;

  @BeforeAll
  static void start() throws Exception {
    yarn = start(new YarnConfiguration(), directory);
  }

  /** Leaves its yarn-site.xml in the directory. */
  static MiniYARNCluster start(Configuration conf, Path directory) throws IOException {
    System.setProperty("test.build.data", directory.toString());
    conf.set("yarn.nodemanager.disk-health-checker.enable", "false");
    conf.set("yarn.nodemanager.env-whitelist", "JAVA_HOME,PATH,SPARK_LOCAL_IP");
    conf.set("yarn.scheduler.capacity.root.queues", "default");
    conf.set("yarn.scheduler.capacity.root.default.capacity", "100");
    conf.set("yarn.scheduler.capacity.maximum-am-resource-percent", "1");
    MiniYARNCluster yarn = new MiniYARNCluster("yarn", 1, 1, 1);
    yarn.init(conf);
    yarn.start();
    try (OutputStream out = Files.newOutputStream(directory.resolve("yarn-site.xml"))) {
      yarn.getConfig().writeXml(out);
    }
    return yarn;
  }

  @AfterAll
  static void stop() {
    yarn.stop();
  }

  private static Processes.Result submit(String... arguments) throws Exception {
    List<String> all =
        new ArrayList<>(
            Arrays.asList(
                "--jars",
                Artifacts.plugin(),
                "--num-executors",
                "1",
                "--conf",
                "spark.yarn.jars=local:" + Distribution.HOME + "/jars/*",
                "--conf",
                "spark.yarn.stagingDir=" + directory,
                "--conf",
                "spark.yarn.maxAppAttempts=1",
                "--conf",
                "spark.yarn.scheduler.heartbeat.interval-ms=500"));
    all.addAll(Arrays.asList(arguments));
    return Distribution.submit(directory, "yarn", all.toArray(new String[0]));
  }

  private static Processes.Result faultyJobs(int count, String... settings) throws Exception {
    List<String> all =
        new ArrayList<>(
            Arrays.asList(
                "--class",
                FaultyJobs.class.getName(),
                "--driver-class-path",
                Artifacts.helpers(),
                "--conf",
                "spark.executor.extraClassPath=" + Artifacts.helpers()));
    Arrays.stream(settings).forEach(setting -> all.addAll(Arrays.asList("--conf", setting)));
    all.addAll(Arrays.asList(Artifacts.smokeTest(), "" + count));
    return submit(all.toArray(new String[0]));
  }

  @Test
  void smokeTest() throws Exception {
    Processes.Result result = submit(Artifacts.smokeTest());
    assertThat(result.output).contains("on yarn", "PASS");
    assertThat(result.status).isZero();
  }

  @Test
  void inClusterModeHaltsDoNotSpendTheBudget() throws Exception {
    Processes.Result result =
        faultyJobs(
            4,
            "spark.submit.deployMode=cluster",
            "spark.driver.memory=512m",
            "spark.yarn.report.interval=200ms");
    assertThat(result.output).contains("final status: SUCCEEDED");
    assertThat(result.status).isZero();
  }

  /** The mini cluster has no GPUs to ask for, so this names one by a resource that YARN ignores. */
  @Test
  void inClientModeTheBudgetOfAGpuApplicationIsRaised() throws Exception {
    Path script = directory.resolve("discover");
    Files.write(
        script, Arrays.asList("#!/bin/sh", "echo '{\"name\":\"gpu\",\"addresses\":[\"0\"]}'"));
    assertThat(script.toFile().setExecutable(true)).isTrue();
    Processes.Result result =
        faultyJobs(
            4,
            "spark.executor.resource.gpu.amount=1",
            "spark.executor.resource.gpu.discoveryScript=" + script,
            "spark.task.resource.gpu.amount=1",
            "spark.yarn.resourceGpuDeviceName=unknown-to-yarn");
    assertThat(result.output)
        .contains("maxNumFailures is raised from 3 to 103", "finished job 4")
        .doesNotContain(WARNING);
    assertThat(result.status).isZero();
  }

  /** It uses a GPU without asking for one, which the plugin can't know in time. */
  @Test
  void theDefaultFailureBudgetEndsTheApplicationAsTheWarningSays() throws Exception {
    Processes.Result result = faultyJobs(4);
    assertThat(result.output)
        .contains(
            WARNING,
            "Max number of executor failures (3) reached",
            "If Spark ended this application")
        .doesNotContain("finished job 4");
  }

  /** Every container here has the same sick GPU, so the substitute is parked too. */
  @Test
  void aParkedExecutorGetsASubstitute() throws Exception {
    SimulatedNvml nvml = new SimulatedNvml(directory);
    nvml.install();
    nvml.set(0, SimulatedNvml.State.RECOVERY_ACTION, 1);
    Processes.Result result =
        faultyJobs(
            1,
            "spark.executorEnv.LD_LIBRARY_PATH=" + directory,
            "spark.executorEnv.CUDA_VISIBLE_DEVICES=0",
            "spark.executorEnv." + SimulatedNvml.DIRECTORY_VARIABLE + "=" + directory,
            "spark.gpuGuard.quarantine.waitForGpu=20s");
    assertThat(result.output).contains("Executor 2 is parked", "no usable GPU");
    Cluster.await().until(() -> Processes.with("YarnCoarseGrainedExecutorBackend").isEmpty());
  }
}
