package io.gpuguard.it.benchmark;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Observer;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.protocol.DrainOrder;
import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.protocol.IncidentReport;
import io.gpuguard.protocol.Question;
import io.gpuguard.record.Drain;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Json;
import io.gpuguard.spark.TaskAttempt;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.apache.commons.lang3.SerializationUtils;
import org.apache.logging.log4j.Level;
import org.apache.logging.log4j.core.config.Configurator;
import org.apache.spark.MapOutputTrackerMaster;
import org.apache.spark.SparkContext;
import org.apache.spark.internal.plugin.PluginMessage;
import org.apache.spark.rpc.RpcEndpoint;
import org.apache.spark.rpc.RpcEndpointRef;
import org.apache.spark.rpc.RpcEnv;
import org.apache.spark.scheduler.MapStatus$;
import org.apache.spark.scheduler.TaskSchedulerImpl;
import org.apache.spark.scheduler.cluster.CoarseGrainedClusterMessages;
import org.apache.spark.scheduler.cluster.CoarseGrainedSchedulerBackend;
import org.apache.spark.storage.BlockManagerId;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import scala.Option;
import scala.collection.immutable.Map$;
import scala.reflect.ClassTag$;

/**
 * 200 simulated executors halt at once, among 2,500 that run 20,000 tasks under a real scheduler.
 */
@Timeout(value = 1, unit = TimeUnit.HOURS)
class DrainBenchmark {
  private static final int EXECUTORS = 2500;
  private static final int CORES = 8;
  private static final int HALTS = 200;
  private static final int FIRST_ID = 100;

  private final Map<String, Queue<Double>> waits = new ConcurrentHashMap<>();
  private RpcEndpointRef plugin;

  @Test
  void twoHundredAtOnce() throws Exception {
    try (Cluster cluster = new Cluster(1, 1).set("spark.network.timeout", "1h").start()) {
      cluster.runOnce(Faults::killAndFail);
      String real = cluster.assertOneCleanHalt().toString();
      cluster.spark.sc().removeSparkListener(cluster.seen);
      cluster.log.detach();
      Configurator.setRootLevel(Level.OFF);
      Configurator.setLevel("org.apache.spark", Level.OFF);
      Configurator.setLevel("io.gpuguard", Level.OFF);
      RpcEnv driver = cluster.spark.sc().env().rpcEnv();
      plugin =
          driver.setupEndpointRef(
              driver.address(), "org.apache.spark.internal.plugin.PluginEndpoint");
      register(cluster);
      Future<?> job =
          cluster.numbers(2 * EXECUTORS * CORES).foreachAsync(i -> Faults.waitForever());
      TaskSchedulerImpl scheduler = (TaskSchedulerImpl) cluster.spark.sc().taskScheduler();
      Cluster.await().until(() -> scheduler.taskIdToTaskSetManager().size() >= EXECUTORS * CORES);
      cluster.settle();
      waits.clear();

      ExecutorService executors = Executors.newFixedThreadPool(HALTS);
      List<Callable<Boolean>> halts = new ArrayList<>();
      for (int id = FIRST_ID; id < FIRST_ID + HALTS; id++) {
        IncidentReport report =
            report(real, "" + id, TaskAttempt.runningOn(cluster.spark.sc(), "" + id));
        halts.add(() -> drain(report));
      }
      for (Future<Boolean> halt : executors.invokeAll(halts)) {
        assertThat(halt.get()).isTrue();
      }
      executors.shutdown();
      job.cancel(true);
      Figures figures = new Figures();
      waits.forEach((name, all) -> all.forEach(millis -> figures.add(name, millis)));
      Figures.print(
          "",
          "200 executors halt at once among 20,000 running tasks, ms until the driver answers:");
      for (String name : waits.keySet()) {
        Figures.print("- " + name + ": " + figures.spread(name));
      }
    }
  }

  /** Each has eight map outputs, and ignores the tasks that it is sent. */
  private void register(Cluster cluster) throws Exception {
    SparkContext spark = cluster.spark.sc();
    RpcEndpointRef deaf =
        spark.env().rpcEnv().setupEndpoint("deaf", new Deaf(spark.env().rpcEnv()));
    RpcEndpointRef backend =
        ((CoarseGrainedSchedulerBackend) spark.schedulerBackend()).driverEndpoint();
    MapOutputTrackerMaster outputs = (MapOutputTrackerMaster) spark.env().mapOutputTracker();
    outputs.registerShuffle(1000, EXECUTORS * CORES, 1);
    for (int i = 0; i < EXECUTORS; i++) {
      ExecutorStatus status = new ExecutorStatus();
      status.executorId = "" + (FIRST_ID + i);
      status.host = "host-" + status.executorId;
      status.gpu = gpu(status.executorId);
      status.takesBlocksAt =
          BlockManagerId.apply(status.executorId, status.host, 1, Option.empty());
      backend.askSync(
          new CoarseGrainedClusterMessages.RegisterExecutor(
              status.executorId,
              deaf,
              status.host,
              CORES,
              Map$.MODULE$.empty(),
              Map$.MODULE$.empty(),
              Map$.MODULE$.empty(),
              0),
          ClassTag$.MODULE$.AnyRef());
      backend.send(new CoarseGrainedClusterMessages.LaunchedExecutor(status.executorId));
      ask(status);
      for (int map = i * CORES; map < (i + 1) * CORES; map++) {
        outputs.registerMapOutput(
            1000,
            map,
            MapStatus$.MODULE$.apply(status.takesBlocksAt, new long[] {1}, 1_000_000 + map));
      }
    }
  }

  /** Stands for the executors' own endpoints. */
  private static final class Deaf implements RpcEndpoint {
    private final RpcEnv env;

    Deaf(RpcEnv env) {
      this.env = env;
    }

    @Override
    public RpcEnv rpcEnv() {
      return env;
    }

    @Override
    public void onError(Throwable everyMessageIsOne) {}
  }

  private static Gpu gpu(String executor) {
    return Gpu.of("GPU-" + executor, null, "simulated GPU", null);
  }

  /** Half of its tasks may finish. */
  private static IncidentReport report(String json, String id, List<TaskAttempt> tasks) {
    Incident incident = Json.MAPPER.convertValue(Observer.parse(json), Incident.class);
    incident.id = incident.executorId = id;
    incident.host = "host-" + id;
    incident.gpu = gpu(id);
    incident.drain = Drain.of(Drain.Outcome.UNDER_WAY);
    incident.tasks.get(0).stage++;
    incident.tasks.get(0).partition = Integer.parseInt(id);
    IncidentReport report = new IncidentReport(incident);
    tasks.stream().limit(CORES / 2).forEach(task -> report.notStopped.add(task.id));
    return report;
  }

  /** The messages of ExecutorDrain. Its tasks are stopped one after another. */
  private boolean drain(IncidentReport report) throws Exception {
    String id = report.incident.executorId;
    DrainOrder order = ask(report).drain;
    for (long map : order.mapOutputs.get(1000)) {
      ask(new DrainOrder.Arrival(1000, map, order.peers.get(0)));
    }
    ask(new DrainOrder.End(id, Drain.Outcome.COMPLETE));
    List<Long> left = new ArrayList<>(order.mayFinish);
    while (ask(new DrainOrder.Progress(id, new ArrayList<>(left), true))) {
      left.remove(0);
    }
    return left.isEmpty() && !order.mayFinish.isEmpty();
  }

  private <A extends Serializable> A ask(Question<A> question) {
    long start = System.nanoTime();
    Object answer =
        plugin.askSync(new PluginMessage(Cluster.PLUGIN, question), ClassTag$.MODULE$.AnyRef());
    waits
        .computeIfAbsent(question.getClass().getSimpleName(), name -> new ConcurrentLinkedQueue<>())
        .add(Figures.millisSince(start));
    return SerializationUtils.deserialize((byte[]) answer);
  }
}
