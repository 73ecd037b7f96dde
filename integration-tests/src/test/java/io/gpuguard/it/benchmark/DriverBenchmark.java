package io.gpuguard.it.benchmark;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Observer;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Saboteur;
import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.protocol.IncidentReport;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Json;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.QuarantineStore;
import io.gpuguard.record.RecordFiles;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.IntFunction;
import org.apache.hadoop.conf.Configuration;
import org.apache.logging.log4j.Level;
import org.apache.logging.log4j.core.config.Configurator;
import org.apache.spark.SecurityManager;
import org.apache.spark.SparkConf;
import org.apache.spark.internal.plugin.PluginMessage;
import org.apache.spark.rpc.RpcEndpointRef;
import org.apache.spark.rpc.RpcEnv;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import scala.Option;
import scala.concurrent.Await;
import scala.concurrent.Future;
import scala.concurrent.duration.Duration;
import scala.reflect.ClassTag$;

/**
 * Ten thousand simulated executors, each with a copy of a real incident, ask a real driver at once.
 */
@Timeout(value = 1, unit = TimeUnit.HOURS)
class DriverBenchmark {
  private static final int EXECUTORS = 10_000;
  private static final int ROUNDS = Integer.getInteger("rounds", 5);
  private static final String ENDPOINT = "org.apache.spark.internal.plugin.PluginEndpoint";

  private final Figures figures = new Figures();

  @Test
  void allAtOnce() throws Exception {
    try (Cluster cluster = new Cluster(1, 1).start()) {
      cluster.runOnce(Faults::killAndFail);
      String real = cluster.assertOneCleanHalt().toString();
      cluster.spark.sc().removeSparkListener(cluster.seen);
      cluster.log.detach();
      // Spark logs three lines for each removal of an executor that it doesn't know.
      Configurator.setLevel("org.apache.spark", Level.WARN);
      cluster.awaitExecutors(1);
      SparkConf conf = cluster.spark.getConf();
      RpcEnv driver = cluster.spark.sc().env().rpcEnv();
      RpcEnv remote =
          RpcEnv.create(
              "executors",
              "127.0.0.1",
              0,
              conf,
              new SecurityManager(conf, Option.empty(), null),
              true);
      RpcEndpointRef overNetwork = remote.setupEndpointRef(driver.address(), ENDPOINT);
      RpcEndpointRef inProcess = driver.setupEndpointRef(driver.address(), ENDPOINT);
      List<Long> heap = new ArrayList<>();
      for (int round = 0; round < ROUNDS; round++) {
        int first = 100 + 2 * round * EXECUTORS;
        ask("status", overNetwork, Cluster.PLUGIN, i -> status(first + i));
        ask("network", overNetwork, Cluster.PLUGIN, i -> incident(real, first + i));
        ask("transport", overNetwork, Saboteur.class.getName(), i -> incident(real, first + i));
        ask("process", inProcess, Cluster.PLUGIN, i -> incident(real, first + EXECUTORS + i));
        cluster.settle();
        System.gc();
        heap.add(ManagementFactory.getMemoryMXBean().getHeapMemoryUsage().getUsed() / 1_000_000);
      }
      remote.shutdown();
      Configurator.setLevel("org.apache.spark", (Level) null);
      assertThat(cluster.metric("incidents")).isEqualTo(1 + 2L * ROUNDS * EXECUTORS);
      Figures.print(
          "",
          "10,000 executors, ms until all are answered:",
          "- statuses over loopback RPC: " + figures.spread("status"),
          "- incidents over loopback RPC: " + figures.spread("network"),
          "- the same incidents to a plugin that does nothing: " + figures.spread("transport"),
          "- incidents within the process: " + figures.spread("process"),
          "- heap after each 20,000 incidents, MB: " + heap);
    }
  }

  /** On the thread that answers executors, with no transport. */
  @Test
  void aThousandExecutorsStartUnderAThousandSharedRecords(@TempDir Path shared) throws Exception {
    RecordFiles files = new RecordFiles(shared.toString(), new Configuration());
    for (int i = 0; i < 1000; i++) {
      Quarantine record = Quarantine.of(Quarantine.QUARANTINE, "host-" + 2 * i, gpu(2 * i), "");
      record.onSuspicion = i % 2 == 0;
      record.stamp("other-" + i, java.time.Duration.ofHours(1));
      QuarantineStore.add(files, record);
    }
    for (int round = 0; round < ROUNDS; round++) {
      try (Cluster cluster =
          new Cluster(1, 1)
              .set("incidentDir", shared)
              .set("quarantine.shared", true)
              .set("spark.executorEnv.CUDA_VISIBLE_DEVICES", 0)
              .start()) {
        cluster.run(1, i -> {});
        RpcEnv driver = cluster.spark.sc().env().rpcEnv();
        ask(
            "starts",
            driver.setupEndpointRef(driver.address(), ENDPOINT),
            Cluster.PLUGIN,
            1000,
            i -> {
              ExecutorStatus status = status(100 + i);
              status.starting = true;
              return status;
            });
        Cluster.await().until(() -> cluster.metric("executors.parked") == 500);
      }
    }
    Figures.print(
        "", "1,000 executors start under 1,000 shared records, ms: " + figures.spread("starts"));
  }

  private void ask(String name, RpcEndpointRef endpoint, String plugin, IntFunction<Object> message)
      throws Exception {
    ask(name, endpoint, plugin, EXECUTORS, message);
  }

  private void ask(
      String name, RpcEndpointRef endpoint, String plugin, int count, IntFunction<Object> message)
      throws Exception {
    List<PluginMessage> messages = new ArrayList<>();
    for (int i = 0; i < count; i++) {
      messages.add(new PluginMessage(plugin, message.apply(i)));
    }
    long start = System.nanoTime();
    List<Future<Object>> answers = new ArrayList<>();
    messages.forEach(each -> answers.add(endpoint.ask(each, ClassTag$.MODULE$.AnyRef())));
    for (Future<Object> answer : answers) {
      Await.result(answer, Duration.create(1, TimeUnit.MINUTES));
    }
    figures.add(name, Figures.millisSince(start));
  }

  /** The same 10,000 GPUs in every round. */
  private static Gpu gpu(int executor) {
    return Gpu.of("GPU-" + executor % EXECUTORS, null, "simulated GPU", null);
  }

  private static ExecutorStatus status(int executor) {
    ExecutorStatus status = new ExecutorStatus();
    status.executorId = "" + executor;
    status.host = "host-" + executor % EXECUTORS;
    status.gpu = gpu(executor);
    return status;
  }

  private static IncidentReport incident(String json, int executor) {
    Incident incident = Json.MAPPER.convertValue(Observer.parse(json), Incident.class);
    incident.id = incident.executorId = "" + executor;
    incident.host = "host-" + executor % EXECUTORS;
    incident.gpu = gpu(executor);
    incident.tasks.forEach(task -> task.partition = executor);
    return new IncidentReport(incident);
  }
}
