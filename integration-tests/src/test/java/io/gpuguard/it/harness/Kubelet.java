package io.gpuguard.it.harness;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;

/**
 * Stands in for every node's kubelet and container engine: it runs each bound pod's executor as a
 * plain process, as the entry point of Spark's image would. The image's name is a Spark home.
 */
public final class Kubelet implements AutoCloseable {
  /** In each pod's own directory, for want of a /dev of its own. */
  public static final String TERMINATION_LOG = "termination-log";

  private final Kubernetes api;
  private final Path directory;
  private final Map<String, Process> started = new ConcurrentHashMap<>();
  private final ScheduledExecutorService loop = Executors.newSingleThreadScheduledExecutor();

  public Kubelet(Kubernetes api, Path directory) {
    this.api = api;
    this.directory = directory;
    loop.scheduleWithFixedDelay(this::syncAll, 0, 200, TimeUnit.MILLISECONDS);
  }

  private void syncAll() {
    try {
      for (JsonNode pod : api.get(Kubernetes.PODS).get("items")) {
        if (pod.at("/spec/nodeName").isTextual()) {
          sync((ObjectNode) pod);
        }
      }
    } catch (IOException changedMeanwhile) {
      // The next turn sees the pod as it is then.
    }
  }

  private void sync(ObjectNode pod) throws IOException {
    String name = pod.at("/metadata/name").asText();
    String phase = pod.at("/status/phase").asText();
    Process process = started.get(name);
    boolean alive = process != null && process.isAlive();
    if (pod.at("/metadata/deletionTimestamp").isTextual()) {
      if (alive) {
        // The grace period, cut short: a parked executor has no reason to use it.
        process.destroyForcibly();
      } else {
        api.send("DELETE", Kubernetes.PODS + "/" + name + "?gracePeriodSeconds=0", "");
      }
    } else if (process == null) {
      started.put(name, launch(pod, Files.createDirectories(directory.resolve(name))));
    } else if (alive && phase.equals("Pending")) {
      state(pod, "Running").putObject("running");
      api.send("PUT", Kubernetes.PODS + "/" + name + "/status", pod);
    } else if (!alive && phase.matches("Pending|Running")) {
      byte[] message = Files.readAllBytes(directory.resolve(name).resolve(TERMINATION_LOG));
      state(pod, process.exitValue() == 0 ? "Succeeded" : "Failed")
          .putObject("terminated")
          .put("exitCode", process.exitValue())
          .put("message", new String(message, UTF_8));
      api.send("PUT", Kubernetes.PODS + "/" + name + "/status", pod);
    }
  }

  private static ObjectNode state(ObjectNode pod, String phase) {
    return ((ObjectNode) pod.get("status"))
        .put("phase", phase)
        .putArray("containerStatuses")
        .addObject()
        .put("name", pod.at("/spec/containers/0/name").asText())
        .putObject("state");
  }

  private Process launch(JsonNode pod, Path home) throws IOException {
    Map<String, String> fields = new HashMap<>();
    fields.put("status.podIP", "127.0.0." + (10 + started.size()));
    fields.put("metadata.name", pod.at("/metadata/name").asText());
    fields.put("spec.nodeName", pod.at("/spec/nodeName").asText());
    ProcessBuilder command =
        new ProcessBuilder(System.getProperty("java.home") + "/bin/java", "-Xmx512m");
    Map<String, String> env = command.environment();
    env.remove("SPARK_LOCAL_IP");
    for (JsonNode variable : pod.at("/spec/containers/0/env")) {
      String name = variable.get("name").asText();
      String field = variable.at("/valueFrom/fieldRef/fieldPath").asText();
      env.put(name, fields.getOrDefault(field, variable.path("value").asText()));
      if (name.startsWith("SPARK_JAVA_OPT_")) {
        command.command().add(env.get(name));
      }
    }
    env.put("SPARK_LOCAL_DIRS", home.toString());
    env.put("SPARK_LOCAL_IP", env.get("SPARK_EXECUTOR_POD_IP"));
    env.put("NODES_GPU", fields.get("spec.nodeName").replace("node-", ""));
    Collections.addAll(
        command.command(),
        "-cp",
        pod.at("/spec/containers/0/image").asText()
            + "/jars/*:"
            + env.getOrDefault("SPARK_CLASSPATH", ""),
        "org.apache.spark.scheduler.cluster.k8s.KubernetesExecutorBackend");
    String[] options = {
      "driver-url=DRIVER_URL", "executor-id=EXECUTOR_ID", "cores=EXECUTOR_CORES",
      "app-id=APPLICATION_ID", "hostname=EXECUTOR_POD_IP", "podName=EXECUTOR_POD_NAME",
      "resourceProfileId=RESOURCE_PROFILE_ID"
    };
    for (String option : options) {
      String[] parts = option.split("=");
      Collections.addAll(command.command(), "--" + parts[0], env.get("SPARK_" + parts[1]));
    }
    Files.createFile(home.resolve(TERMINATION_LOG));
    return command
        .directory(home.toFile())
        .redirectErrorStream(true)
        .redirectOutput(home.resolve("log").toFile())
        .start();
  }

  @Override
  public void close() throws InterruptedException {
    loop.shutdown();
    loop.awaitTermination(1, TimeUnit.MINUTES);
    for (Process process : started.values()) {
      process.destroyForcibly().waitFor();
    }
  }
}
