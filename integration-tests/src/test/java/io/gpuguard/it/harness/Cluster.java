package io.gpuguard.it.harness;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.codahale.metrics.Counter;
import com.codahale.metrics.Gauge;
import com.codahale.metrics.Metric;
import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.GpuGuardPlugin;
import io.gpuguard.it.remote.Act;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.it.remote.Saboteur;
import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.SimulatedNvml;
import java.io.File;
import java.io.IOException;
import java.io.Serializable;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeoutException;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.spark.BarrierTaskContext;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.java.function.VoidFunction;
import org.apache.spark.metrics.source.Source;
import org.awaitility.Awaitility;
import org.awaitility.core.ConditionFactory;
import scala.Function1;
import scala.collection.Iterator;

/** A Spark cluster with its driver in this JVM and real executor processes, on the built jar. */
public final class Cluster implements AutoCloseable {
  public static final String PLUGIN = GpuGuardPlugin.class.getName();

  public static final String QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC";

  public final Path directory;
  public final SimulatedNvml nvml;
  public final SparkConf conf = new SparkConf();
  public JavaSparkContext spark;
  public Observer seen;
  public DriverLog log;
  private String applicationId;

  /** An executor on each worker. Change {@link #conf}, then {@link #start}. */
  public Cluster(int executors, int cores) throws IOException {
    directory =
        Files.createTempDirectory(
            Files.createDirectories(Paths.get(Artifacts.tests(), "../clusters").normalize()), "");
    nvml = new SimulatedNvml(directory);
    conf.setAppName("test").setMaster("local-cluster[" + executors + "," + cores + ",1024]");
    set("spark.plugins", PLUGIN + "," + Saboteur.class.getName());
    set("spark.extraListeners", Observer.class.getName());
    set("spark.ui.enabled", false);
    set("spark.executor.memory", "512m");
    set("spark.locality.wait", 0);
    set("spark.shuffle.io.maxRetries", 0);
    set("spark.executor.extraJavaOptions", QUICK_JVM + " " + ClassArchive.options());
    // No real NVML may answer for a simulated GPU, should this machine have one.
    set("spark.executorEnv.CUDA_VISIBLE_DEVICES", "");
    classPath(Artifacts.cudf());
  }

  /** One host with simulated GPUs, each given to {@code sharing} one-core executors. */
  public static Cluster withGpus(int gpus, int sharing) throws IOException {
    return withGpus(gpus, sharing, "gpu");
  }

  public static Cluster withGpus(int gpus, int sharing, String resource) throws IOException {
    int executors = gpus * sharing;
    Cluster cluster = new Cluster(1, executors);
    cluster.conf.setMaster("local-cluster[1," + executors + "," + 512 * executors + "]");
    cluster.set("spark.executor.cores", 1);
    if (sharing > 1) {
      return cluster.set("spark.executorEnv.CUDA_VISIBLE_DEVICES", 0);
    }
    Path file = cluster.directory.resolve("gpus.json");
    String addresses =
        IntStream.range(0, gpus).mapToObj(i -> "\"" + i + "\"").collect(Collectors.joining(","));
    Files.write(
        file,
        ("[{\"id\":{\"componentName\":\"spark.worker\",\"resourceName\":\""
                + resource
                + "\"},\"addresses\":["
                + addresses
                + "]}]")
            .getBytes(UTF_8));
    cluster.conf.remove("spark.executorEnv.CUDA_VISIBLE_DEVICES");
    return cluster
        .set("spark.worker.resourcesFile", file)
        .set("spark.worker.resource." + resource + ".amount", gpus)
        .set("spark.executor.resource." + resource + ".amount", 1)
        .set("spark.task.resource." + resource + ".amount", 1);
  }

  public Cluster withNvml() throws IOException {
    nvml.install();
    return set("spark.executorEnv.LD_LIBRARY_PATH", directory)
        .set("spark.executorEnv." + SimulatedNvml.DIRECTORY_VARIABLE, directory);
  }

  /** Executors fetch from each other as they would across hosts, and not from a shared disk. */
  public Cluster apart() {
    return set("spark.shuffle.readHostLocalDisk", false);
  }

  /**
   * As on a CUDA driver before 12.9: a failing call returns, and only the probe finds the fault.
   */
  public Cluster withoutDriverLog() {
    return set("spark.executorEnv." + SimulatedCuda.LOG_VARIABLE, "off");
  }

  public Cluster draining(String timeout) {
    return apart().set("drain.timeout", timeout);
  }

  public Cluster set(String key, Object value) {
    conf.set(key.startsWith("spark.") ? key : "spark.gpuGuard." + key, value.toString());
    return this;
  }

  public Cluster classPath(String... more) {
    return set(
        "spark.executor.extraClassPath",
        String.join(":", ClassArchive.SPARK_JARS, Artifacts.plugin(), Artifacts.helpers())
            + (more.length == 0 ? "" : ":" + String.join(":", more)));
  }

  public Cluster start() {
    return start(SparkContext::new);
  }

  public Cluster start(Function<SparkConf, SparkContext> context) {
    log = new DriverLog();
    spark = new JavaSparkContext(context.apply(conf));
    seen = Observer.latest;
    applicationId = spark.sc().applicationId();
    return this;
  }

  public static ConditionFactory await() {
    return Awaitility.await()
        .atMost(Duration.ofSeconds(90))
        .pollInterval(Duration.ofMillis(20))
        .pollInSameThread();
  }

  public Marks marks() {
    return new Marks(directory.toFile());
  }

  public JavaRDD<Integer> numbers(int partitions) {
    return spark.parallelize(
        IntStream.range(0, partitions).boxed().collect(Collectors.toList()), partitions);
  }

  /** A barrier stage whose tasks do this, and then meet. */
  public JavaRDD<Integer> barrier(int partitions, Act work) {
    JavaRDD<Integer> numbers = numbers(partitions);
    Function1<Iterator<Integer>, Iterator<Integer>> meet =
        (Function1<Iterator<Integer>, Iterator<Integer>> & Serializable)
            rows -> {
              try {
                work.run();
              } catch (Exception e) {
                throw new IllegalStateException(e);
              }
              BarrierTaskContext.get().barrier();
              return rows;
            };
    return numbers.rdd().barrier().mapPartitions(meet, false, numbers.classTag()).toJavaRDD();
  }

  /** Runs a job that does this in each partition, and checks its answer. */
  public void run(int partitions, VoidFunction<Integer> work) throws TimeoutException {
    List<Integer> squares =
        numbers(partitions)
            .map(
                i -> {
                  work.call(i);
                  return i * i;
                })
            .collect();
    assertThat(squares)
        .isEqualTo(
            IntStream.range(0, partitions).mapToObj(i -> i * i).collect(Collectors.toList()));
    settle();
  }

  /** Runs a job in which one task does this, once. */
  public void runOnce(Act fault) throws TimeoutException {
    Marks marks = marks();
    run(
        3,
        i -> {
          if (i == 1 && marks.set("fault")) {
            fault.run();
          }
        });
  }

  /** Returns when the listeners have heard all that has happened. */
  public void settle() throws TimeoutException {
    spark.sc().listenerBus().waitUntilEmpty(60_000);
  }

  /** Checks that exactly one executor was halted, at no cost to its tasks, and is gone. */
  public JsonNode assertOneCleanHalt() throws TimeoutException {
    await().until(() -> !seen.incidents.isEmpty());
    awaitExit(seen.lastIncident().get("executorId").asText(), 20);
    settle();
    assertThat(seen.incidents).hasSize(1);
    assertThat(seen.charged).hasValue(0);
    return seen.lastIncident();
  }

  public JsonNode awaitDrain(String outcome) {
    await().until(() -> !seen.drains.isEmpty());
    assertThat(seen.drains.get(0).get("outcome").asText()).isEqualTo(outcome);
    return seen.drains.get(0);
  }

  public List<String> processesOf(String executorId) {
    List<String> ids = Processes.with(applicationId);
    ids.retainAll(Processes.with("--executor-id\0" + executorId + "\0"));
    return ids;
  }

  public void signal(String executorId, String signal) throws IOException, InterruptedException {
    assertThat(
            new ProcessBuilder("kill", "-" + signal, processesOf(executorId).get(0))
                .start()
                .waitFor())
        .isZero();
  }

  /** The worker says this once it has reaped the process. */
  public void awaitExit(String executorId, int code) {
    await()
        .until(
            () ->
                String.valueOf(seen.removals.get(executorId)).contains("Command exited with code"));
    assertThat(seen.removals.get(executorId)).contains("Command exited with code " + code);
  }

  public void awaitExecutors(int live) {
    await().until(() -> liveExecutors() == live);
  }

  public long liveExecutors() {
    return metric("executors.watching")
        + metric("executors.noContext")
        + metric("executors.typesOnly");
  }

  public long metric(String name) {
    Metric metric = guardMetrics().get(name);
    return metric instanceof Counter
        ? ((Counter) metric).getCount()
        : ((Number) ((Gauge<?>) metric).getValue()).longValue();
  }

  /** By reflection, so that one build of these tests runs on both Scala versions. */
  private Map<String, Metric> guardMetrics() {
    try {
      Object system = spark.sc().env().metricsSystem();
      Object sources =
          system
              .getClass()
              .getMethod("getSourcesByName", String.class)
              .invoke(system, "plugin." + PLUGIN);
      return ((Source) ((scala.collection.Iterable<?>) sources).iterator().next())
          .metricRegistry()
          .getMetrics();
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException(e);
    }
  }

  public String stderr(String executorId) throws IOException {
    return output(executorId, "stderr");
  }

  /** Spark 3.3 logs to stdout. */
  public String executorLog(String executorId) throws IOException {
    return stderr(executorId) + output(executorId, "stdout");
  }

  public String output(String executorId, String stream) throws IOException {
    File work = new File(System.getenv("SPARK_HOME"), "work");
    return new String(
        Files.readAllBytes(work.toPath().resolve(applicationId + "/" + executorId + "/" + stream)),
        UTF_8);
  }

  /** Also checks that no executor outlives the application. */
  @Override
  public void close() {
    Saboteur.DRIVER_STUCK.set(false);
    if (spark != null) {
      spark.close();
      log.detach();
      await().until(() -> Processes.with(applicationId).isEmpty());
    }
  }
}
