package io.gpuguard.driver;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.apache.commons.lang3.StringUtils.substringBetween;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import ai.rapids.cudf.Exceptions;
import io.gpuguard.GpuGuardPlugin;
import io.gpuguard.simulated.SimulatedCuda.Control;
import io.gpuguard.spark.ExecutorControl;
import io.gpuguard.spark.Features;
import java.io.IOException;
import java.io.StringWriter;
import java.lang.reflect.Proxy;
import java.net.URI;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.time.Duration;
import java.util.Arrays;
import java.util.Collections;
import java.util.Set;
import java.util.concurrent.Semaphore;
import javax.tools.ToolProvider;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.logging.log4j.Level;
import org.apache.logging.log4j.LogManager;
import org.apache.logging.log4j.core.Logger;
import org.apache.logging.log4j.core.appender.WriterAppender;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.scheduler.SparkListener;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** Real Spark in this JVM, which a halt would end. */
@Timeout(120)
class LocalModeTest {
  private final SparkConf conf =
      new SparkConf(false)
          .setMaster("local[1]")
          .setAppName("test")
          .set("spark.ui.enabled", "false")
          .set("spark.plugins", GpuGuardPlugin.class.getName());
  private final StringWriter log = new StringWriter();
  private final Logger root = (Logger) LogManager.getRootLogger();
  @TempDir Path temp;

  /** A file system whose renames wait to be let through. */
  public static final class Slow extends RawLocalFileSystem {
    static final Semaphore RENAMES = new Semaphore(0);

    @Override
    public URI getUri() {
      return URI.create("slow:///");
    }

    @Override
    public boolean rename(org.apache.hadoop.fs.Path from, org.apache.hadoop.fs.Path to)
        throws IOException {
      RENAMES.acquireUninterruptibly();
      return super.rename(from, to);
    }
  }

  @BeforeEach
  void noDeadContextFromAnotherTest() {
    Control.RESET.apply();
  }

  @AfterEach
  void stopCapturing() {
    root.get().removeAppender("captured");
  }

  private JavaSparkContext start() {
    JavaSparkContext spark = new JavaSparkContext(conf);
    WriterAppender appender =
        WriterAppender.newBuilder().setName("captured").setTarget(log).build();
    appender.start();
    root.get().addAppender(appender, Level.WARN, null);
    return spark;
  }

  private void fault(JavaSparkContext spark) {
    assertThatThrownBy(
            () ->
                spark
                    .parallelize(Arrays.asList(1))
                    .foreach(
                        i -> {
                          throw Exceptions.fatal(700);
                        }))
        .hasMessageContaining("CudaFatalException");
    awaitLog("would have halted executor driver");
  }

  private void awaitLog(String text) {
    await().atMost(Duration.ofMinutes(1)).until(() -> log.toString().contains(text));
  }

  @Test
  void aBadValueStopsTheDriver() {
    conf.set("spark.gpuGuard.action", "hlat");
    assertThatThrownBy(this::start)
        .hasMessage("spark.gpuGuard.action is 'hlat', but must be halt or log");
  }

  @Test
  void theDocsListenerCompilesAndIsCalled() throws Exception {
    String docs = new String(Files.readAllBytes(Paths.get("../docs/runbook.md")), UTF_8);
    Path source =
        Files.write(
            temp.resolve("GpuPager.java"),
            substringBetween(docs.substring(docs.indexOf("## Get paged")), "```java\n", "```")
                .getBytes(UTF_8));
    assertThat(
            ToolProvider.getSystemJavaCompiler()
                .run(null, null, null, "-proc:none", source.toString()))
        .isZero();
    try (URLClassLoader loader = new URLClassLoader(new URL[] {temp.toUri().toURL()});
        JavaSparkContext spark = start()) {
      spark
          .sc()
          .addSparkListener(
              (SparkListener) loader.loadClass("GpuPager").getConstructor().newInstance());
      fault(spark);
      awaitLog("PAGE the job's owner: CUDA_ERROR_ILLEGAL_ADDRESS");
    }
  }

  @Test
  void anUnwritableIncidentDirCostsAWarning() {
    conf.set("spark.gpuGuard.incidentDir", "/proc/nowhere");
    try (JavaSparkContext spark = start()) {
      fault(spark);
    }
    assertThat(log.toString()).containsOnlyOnce("can't write to spark.gpuGuard.incidentDir");
  }

  @Test
  void aSlowIncidentDirBlocksNothingAndIsFinishedAtTheEnd() throws Exception {
    conf.set("spark.gpuGuard.incidentDir", "slow://" + temp)
        .set("spark.hadoop.fs.slow.impl", Slow.class.getName());
    JavaSparkContext spark = start();
    fault(spark);
    awaitLog("incidentDir is slow");
    assertThat(spark.parallelize(Arrays.asList(1, 2)).count()).isEqualTo(2);
    assertThat(temp.toFile().list()).allMatch(name -> name.startsWith("."));
    Thread stopping = new Thread(spark::close);
    stopping.start();
    awaitLog("saw 1 GPU incident");
    assertThat(stopping.isAlive()).isTrue();
    // The incident is written again with its job's end.
    Slow.RENAMES.release(2);
    stopping.join();
    assertThat(temp.toFile().list()).singleElement().asString().matches("local-.*json");
  }

  /** Local mode's scheduler backend is not the one that the plugin expects. */
  @Test
  void anUnexpectedPrivateApiIsReportedOnce() {
    try (JavaSparkContext spark = start()) {
      ExecutorControl executors = new ExecutorControl(spark.sc(), new Features());
      executors.remove("1", 20, "");
      executors.remove("2", 20, "");
      assertThat(log.toString()).containsOnlyOnce("failed at sparing");
    }
  }

  @Test
  void aStartThatFailsHalfWayLeavesNothingThatCouldHalt() {
    conf.remove("spark.plugins");
    try (JavaSparkContext spark = start()) {
      Set<Thread> before = Thread.getAllStackTraces().keySet();
      PluginContext noMetrics =
          (PluginContext)
              Proxy.newProxyInstance(
                  getClass().getClassLoader(),
                  new Class<?>[] {PluginContext.class},
                  (proxy, method, arguments) -> {
                    switch (method.getName()) {
                      case "conf":
                        return spark.getConf();
                      case "resources":
                        return Collections.emptyMap();
                      case "executorID":
                      case "hostname":
                        return "driver";
                      default:
                        throw new IllegalStateException(method.getName());
                    }
                  });
      new GpuGuardPlugin().executorPlugin().init(noMetrics, Collections.emptyMap());
      assertThat(log.toString()).contains("NOT protected", "metricRegistry");
      await()
          .untilAsserted(
              () ->
                  assertThat(Thread.getAllStackTraces().keySet())
                      .filteredOn(t -> t.getName().startsWith("gpu-guard"))
                      .isSubsetOf(before));
      assertThat(String.valueOf(System.getenv("PYTHONPATH"))).doesNotContain("gpu-guard-");
    }
  }
}
