package io.gpuguard.it.deployment;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Artifacts;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Standalone;
import io.gpuguard.it.remote.ExecutorHosts;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Collections;
import java.util.EnumSet;
import java.util.concurrent.FutureTask;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.records.YarnApplicationState;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The files of examples/, as an operator would use them. KubernetesCheck has the third script. */
class CordonCheck {
  private static final String HOST = "127.0.0.3";

  @TempDir Path directory;
  private Installation spark;

  @BeforeEach
  void install() throws IOException {
    spark = new Installation(directory);
  }

  /** The job has a class path of its own, and says nothing of the plugin. */
  private String submit(String master, int executors, String... settings) throws Exception {
    ProcessBuilder submit =
        spark.command(
            spark.home.resolve("bin/spark-submit"),
            "--master",
            master,
            "--deploy-mode",
            "client",
            "--executor-memory",
            "512m",
            "--driver-class-path",
            Artifacts.helpers(),
            "--conf",
            "spark.executor.extraClassPath=" + Artifacts.helpers(),
            "--conf",
            "spark.ui.enabled=false",
            "--conf",
            "spark.executor.extraJavaOptions=" + Cluster.QUICK_JVM,
            "--class",
            ExecutorHosts.class.getName());
    Arrays.stream(settings)
        .forEach(setting -> Collections.addAll(submit.command(), "--conf", setting));
    Collections.addAll(submit.command(), Artifacts.smokeTest(), "" + executors);
    submit.environment().put("YARN_CONF_DIR", directory.toString());
    String output = spark.run(submit);
    assertThat(output).contains("is on, with action=halt");
    return output;
  }

  private void onHost(Object... words) throws Exception {
    ProcessBuilder command = spark.command(words);
    command.environment().put("SPARK_LOCAL_IP", HOST);
    command.environment().put("SPARK_WORKER_CORES", "1");
    command.environment().put("SPARK_WORKER_WEBUI_PORT", "0");
    spark.run(command);
  }

  @Test
  void standalone() throws Exception {
    Path daemon = spark.home.resolve("sbin/spark-daemon.sh");
    String worker = "org.apache.spark.deploy.worker.Worker";
    Path script = Installation.EXAMPLES.resolve("standalone-cordon.sh");
    try (Standalone cluster = new Standalone(spark.home.toString(), directory)) {
      onHost(daemon, "start", worker, 1, cluster.url);
      spark.quarantine("add", HOST);
      onHost(script, cluster.url);
      assertThat(submit(cluster.url, 2)).doesNotContain(HOST + ":");

      spark.quarantine("release", HOST);
      onHost(script, cluster.url);
      assertThat(submit(cluster.url, 3)).containsPattern("hosts: .*" + HOST);
    } finally {
      onHost(daemon, "stop", worker, 1);
    }
  }

  @Test
  void yarn() throws Exception {
    Path script =
        Files.write(
            directory.resolve("health"),
            Arrays.asList(
                "#!/bin/sh",
                "SPARK_HOME="
                    + spark.home
                    + " GPU_GUARD_DIR="
                    + spark.shared
                    + " exec "
                    + Installation.EXAMPLES.resolve("yarn-health.sh")));
    assertThat(script.toFile().setExecutable(true)).isTrue();
    Configuration conf = new YarnConfiguration();
    conf.set("yarn.nodemanager.health-checker.script.path", script.toString());
    conf.set("yarn.nodemanager.health-checker.interval-ms", "15000");
    spark.quarantine("add", "127.0.0.1");
    try (MiniYARNCluster yarn = YarnCheck.start(conf, directory);
        YarnClient client = YarnClient.createYarnClient()) {
      client.init(yarn.getConfig());
      client.start();
      Cluster.await().until(() -> !client.getNodeReports(NodeState.UNHEALTHY).isEmpty());
      assertThat(client.getNodeReports(NodeState.UNHEALTHY).get(0).getHealthReport())
          .contains("ERROR", "127.0.0.1");

      FutureTask<String> application =
          new FutureTask<>(
              () ->
                  submit(
                      "yarn",
                      1,
                      "spark.executor.instances=1",
                      "spark.yarn.jars=local:" + spark.home + "/jars/*",
                      "spark.yarn.stagingDir=" + directory));
      new Thread(application).start();
      Cluster.await()
          .until(
              () -> !client.getApplications(EnumSet.of(YarnApplicationState.ACCEPTED)).isEmpty());
      assertThat(client.getNodeReports(NodeState.RUNNING)).isEmpty();
      assertThat(client.getNodeReports(NodeState.UNHEALTHY).get(0).getNumContainers()).isZero();

      spark.quarantine("release", "127.0.0.1");
      assertThat(application.get()).contains("hosts: [");
    }
  }
}
