package io.gpuguard.it.deployment;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.it.harness.Artifacts;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Commands;
import io.gpuguard.it.harness.Kubelet;
import io.gpuguard.it.harness.Kubernetes;
import io.gpuguard.it.harness.Operator;
import io.gpuguard.it.harness.Processes;
import io.gpuguard.it.harness.SharedServer;
import io.gpuguard.it.harness.ShuffleJob;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.FaultyJobs;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.SimulatedNvml.State;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.CleanupMode;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Spark's own Kubernetes backend, in client mode, on a real control plane. */
class KubernetesCheck {
  @TempDir(cleanup = CleanupMode.ON_SUCCESS)
  static Path directory;

  private static Kubernetes api;
  private Kubelet kubelet;

  @BeforeAll
  static void startControlPlane() throws Exception {
    api = new Kubernetes(directory);
    Path script = directory.resolve("discover");
    Files.write(
        script,
        "#!/bin/sh\nprintf '{\"name\":\"gpu\",\"addresses\":[\"%s\"]}' $NODES_GPU".getBytes(UTF_8));
    assertThat(script.toFile().setExecutable(true)).isTrue();
  }

  @AfterAll
  static void stopControlPlane() throws Exception {
    api.close();
  }

  @BeforeEach
  void twoNodes() throws IOException {
    api.addNode(0);
    api.addNode(1);
    kubelet = new Kubelet(api, directory);
  }

  @AfterEach
  void clear() throws Exception {
    kubelet.close();
    api.send("DELETE", Kubernetes.PODS + "?gracePeriodSeconds=0", "");
    api.send("DELETE", "/api/v1/namespaces/default/configmaps", "");
    api.send("DELETE", "/api/v1/nodes", "");
  }

  /** Failed pods are kept, so that Spark is sure to count each. */
  private static Map<String, Object> settings() {
    Map<String, Object> settings = new LinkedHashMap<>();
    settings.put("spark.driver.host", "127.0.0.1");
    settings.put("spark.kubernetes.authenticate.oauthToken", api.token);
    settings.put("spark.kubernetes.trust.certificates", true);
    settings.put("spark.kubernetes.container.image", System.getenv("SPARK_HOME"));
    settings.put("spark.kubernetes.executor.deleteOnTermination", false);
    settings.put("spark.kubernetes.allocation.batch.delay", "200ms");
    settings.put("spark.executor.instances", 2);
    settings.put("spark.executor.resource.gpu.amount", 1);
    settings.put("spark.executor.resource.gpu.vendor", "nvidia.com");
    settings.put("spark.executor.resource.gpu.discoveryScript", directory.resolve("discover"));
    settings.put("spark.task.resource.gpu.amount", 1);
    settings.put("spark.gpuGuard.terminationLog", Kubelet.TERMINATION_LOG);
    return settings;
  }

  private static Cluster cluster() throws IOException {
    Cluster cluster = new Cluster(2, 1).set("spark.master", "k8s://" + api.server).withNvml();
    cluster.conf.remove("spark.executorEnv.CUDA_VISIBLE_DEVICES");
    settings().forEach(cluster::set);
    return cluster;
  }

  private static Processes.Result submit(String... arguments) throws Exception {
    List<String> all = new ArrayList<>();
    settings().forEach((key, value) -> Collections.addAll(all, "--conf", key + "=" + value));
    Collections.addAll(all, "--conf", "spark.executor.extraJavaOptions=-XX:TieredStopAtLevel=1");
    Collections.addAll(all, "--jars", Artifacts.plugin());
    Collections.addAll(all, arguments);
    return Distribution.submit(directory, "k8s://" + api.server, all.toArray(new String[0]));
  }

  private static List<JsonNode> pods(String phase) throws IOException {
    List<JsonNode> pods = new ArrayList<>();
    api.get(Kubernetes.PODS + "?fieldSelector=status.phase=" + phase)
        .get("items")
        .forEach(pods::add);
    return pods;
  }

  @Test
  void smokeTest() throws Exception {
    Processes.Result result = submit(Artifacts.smokeTest());
    assertThat(result.output).contains("on k8s://", "PASS");
    assertThat(result.status).isZero();
  }

  /** If they counted, the fifth would end this JVM with 11. */
  @Test
  void twoBadQueriesEndNeitherTheApplicationNorAHealthyJob() throws Exception {
    try (Cluster cluster = SharedServer.on(cluster()).start()) {
      SharedServer.assertAHealthyShuffleOutlivesTwoBadJobs(cluster);
      Cluster.await().until(() -> pods("Failed").size() >= 8);
      cluster.awaitExecutors(2);
      cluster.run(2, i -> Faults.useGpu());
      assertThat(cluster.metric("breakerTrips")).isEqualTo(2);
      assertThat(cluster.log.text())
          .containsOnlyOnce("halts don't count toward spark.executor.maxNumFailures");
    }
  }

  @Test
  void aLimitThatTheUserSetStands() throws Exception {
    Processes.Result result =
        submit(
            "--conf",
            "spark.executor.maxNumFailures=1",
            "--conf",
            "spark.executor.extraClassPath=" + Artifacts.helpers(),
            "--driver-class-path",
            Artifacts.helpers(),
            "--class",
            FaultyJobs.class.getName(),
            Artifacts.smokeTest(),
            "8");
    assertThat(result.output).contains("Each halt counts toward").doesNotContain("finished job 8");
    assertThat(result.status).isEqualTo(11);
  }

  @Test
  void aCrashLoopWithNoGpuInItStillEnds() throws Exception {
    Processes.Result result =
        submit("--conf", "spark.executor.extraJavaOptions=-Xss1k", Artifacts.smokeTest());
    assertThat(result.status).as(result.output).isEqualTo(11);
  }

  @Test
  void aDrainTheNodesNameAndTheTerminationMessage() throws Exception {
    try (Cluster cluster = cluster().draining("1h").start()) {
      ShuffleJob job = new ShuffleJob(cluster);
      job.reduceWithOneFault();
      cluster.awaitDrain("complete");
      assertThat(job.ranAMapAgain()).isFalse();
      assertThat(cluster.seen.charged).hasValue(0);

      Cluster.await().until(() -> pods("Failed").size() == 1);
      JsonNode pod = pods("Failed").get(0);
      assertThat(cluster.seen.lastIncident().get("host")).isEqualTo(pod.at("/spec/nodeName"));
      JsonNode end = pod.at("/status/containerStatuses/0/state/terminated");
      assertThat(end.get("exitCode").asInt()).isEqualTo(20);
      assertThat(end.get("message").asText()).contains("CUDA_ERROR_ILLEGAL_ADDRESS", "Blame: ");
    }
  }

  @ParameterizedTest(name = "dynamic allocation: {0}")
  @ValueSource(booleans = {false, true})
  void aParkedExecutorGetsASubstituteAndIsReplacedOnRelease(boolean dynamic) throws Exception {
    Cluster setUp =
        cluster()
            .set("quarantine.timeout", "4s")
            .set("incidentDir", directory.resolve("shared"))
            .set("spark.scheduler.minRegisteredResourcesRatio", 0)
            .set("spark.dynamicAllocation.enabled", dynamic)
            .set("spark.dynamicAllocation.shuffleTracking.enabled", true)
            .set("spark.dynamicAllocation.maxExecutors", 2);
    setUp.nvml.set(0, State.RECOVERY_ACTION, 1);
    try (Cluster cluster = setUp.start()) {
      Marks marks = cluster.marks();
      Future<Void> needsTwoGpus =
          cluster
              .numbers(2)
              .foreachAsync(
                  i -> {
                    marks.set("on GPU " + Faults.myGpu());
                    marks.await("on GPU 2");
                  });
      Cluster.await().until(() -> cluster.metric("executors.parked") == 1);
      Cluster.await().until(() -> pods("Pending").size() == 1 && pods("Running").size() == 2);
      api.addNode(2);
      needsTwoGpus.get();
      assertThat(marks.isSet("on GPU 0")).isFalse();
      assertThat(cluster.seen.quarantines.get(0).get("host").asText()).isEqualTo("node-0");

      cluster.nvml.set(0, State.RECOVERY_ACTION, 0);
      Operator.release(directory.resolve("shared"), SimulatedCuda.uuid(0));
      Cluster.await().until(() -> pods("Succeeded").size() == 1);
      assertThat(pods("Succeeded").get(0).at("/spec/nodeName").asText()).isEqualTo("node-0");
      assertThat(cluster.metric("quarantinedGpus")).isZero();
      assertThat(pods("Failed")).isEmpty();
    }
  }

  @Test
  void theExampleCordonsAQuarantinedNodeAndBringsItBack() throws Exception {
    Installation spark = new Installation(directory);
    ProcessBuilder cordon =
        spark.command(Installation.EXAMPLES.resolve("kubernetes-cordon.sh"), "node-0", "node-1");
    cordon
        .environment()
        .merge("PATH", System.getenv("KUBERNETES") + "/bin", (old, added) -> added + ":" + old);
    cordon
        .environment()
        .put(
            "KUBECONFIG",
            Files.write(
                    spark.home.resolve("kubeconfig"),
                    Arrays.asList(
                        "clusters: [{name: test, cluster: {server: '" + api.proxy + "'}}]",
                        "contexts: [{name: test, context: {cluster: test}}]",
                        "current-context: test"))
                .toString());
    spark.quarantine("add", "node-0");
    spark.run(cordon);
    try (Cluster cluster =
        cluster().set("spark.scheduler.minRegisteredResourcesRatio", 0).start()) {
      Cluster.await().until(() -> pods("Pending").toString().contains("were unschedulable"));
      cluster.run(2, i -> Marks.until(() -> Faults.myGpu() == 1));

      spark.quarantine("release", "node-0");
      spark.run(cordon);
      cluster.awaitExecutors(2);
    }
  }

  @Test
  void anApplicationOfOneGpuGetsASubstituteForAnOperatorsQuarantine() throws Exception {
    Path shared = Files.createTempDirectory(directory, "shared");
    Commands.run("quarantine", shared, "add", "node-0");
    api.send("DELETE", "/api/v1/nodes/node-1", "");
    try (Cluster cluster =
        cluster()
            .set("spark.executor.instances", 1)
            .set("incidentDir", shared)
            .set("quarantine.shared", true)
            .start()) {
      Future<List<Integer>> job = cluster.numbers(2).map(i -> Faults.myGpu()).collectAsync();
      Cluster.await()
          .until(() -> cluster.metric("executors.parked") == 1 && pods("Pending").size() == 1);
      api.addNode(1);
      assertThat(job.get()).containsOnly(1);
    }
  }
}
