package io.gpuguard.it.benchmark;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Commands;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Stopwatch;
import java.io.OutputStream;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.concurrent.TimeUnit;
import org.apache.logging.log4j.Level;
import org.apache.logging.log4j.core.config.Configurator;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.openjdk.jmh.results.RunResult;
import org.openjdk.jmh.runner.Runner;
import org.openjdk.jmh.runner.options.OptionsBuilder;

/** What the plugin costs when nothing is wrong, and how fast the report reads. */
@Timeout(value = 1, unit = TimeUnit.HOURS)
class CostBenchmark {
  private static final int ROUNDS = Integer.getInteger("rounds", 3);
  private static final int TASKS = Integer.getInteger("tasks", 4000);

  private final Figures figures = new Figures();

  @Test
  void healthyJobAndExecutorStart() throws Exception {
    Configurator.setRootLevel(Level.WARN);
    // The first round only warms this JVM, which is every round's driver.
    for (int round = -1; round < ROUNDS; round++) {
      for (String subject :
          round % 2 == 0 ? Arrays.asList("stock", "guard") : Arrays.asList("guard", "stock")) {
        String plugins =
            Stopwatch.class.getName()
                + (subject.equals("guard") ? "," + Cluster.PLUGIN : "")
                + ","
                + Stopwatch.Stop.class.getName();
        try (Cluster cluster =
            Cluster.withGpus(1, 1)
                .withNvml()
                .set("spark.plugins", plugins)
                .set("spark.executor.extraJavaOptions", "")
                // The watch looks thirty times as often as by default.
                .set("stall.timeout", "20s")
                .start()) {
          String key = round < 0 ? "warm-up" : subject;
          figures.add(
              key + " start",
              cluster
                  .numbers(1)
                  .map(
                      i -> {
                        Configurator.setRootLevel(Level.WARN);
                        Faults.useGpu();
                        return Stopwatch.millis;
                      })
                  .first());
          long start = System.nanoTime();
          assertThat(cluster.numbers(TASKS).count()).isEqualTo(TASKS);
          figures.add(key + " job", Figures.millisSince(start));
          start = System.nanoTime();
          assertThat(cluster.numbers(TASKS / 4).cache().count()).isEqualTo(TASKS / 4);
          figures.add(key + " cache", Figures.millisSince(start));
          start = System.nanoTime();
          cluster.numbers(TASKS / 20).saveAsTextFile(cluster.directory + "/written");
          figures.add(key + " write", Figures.millisSince(start));
        }
      }
    }
    Configurator.setRootLevel(Level.INFO);
    Figures.print(
        "", "| Healthy, " + TASKS + " tasks | Stock, ms | With the plugin, ms |", "|---|---|---|");
    for (String part : Arrays.asList("job", "cache", "write", "start")) {
      Figures.print(
          "| "
              + part
              + " | "
              + figures.spread("stock " + part)
              + " | "
              + figures.spread("guard " + part)
              + " |");
    }
  }

  /** The whole process, and the plugin's own threads. Its listener runs on one of Spark's. */
  @Test
  void driversCpu() throws Exception {
    Configurator.setRootLevel(Level.WARN);
    com.sun.management.OperatingSystemMXBean process =
        (com.sun.management.OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();
    for (int round = -1; round < ROUNDS; round++) {
      for (String subject :
          round % 2 == 0 ? Arrays.asList("stock", "guard") : Arrays.asList("guard", "stock")) {
        try (Cluster cluster =
            Cluster.withGpus(1, 1)
                .set("spark.plugins", subject.equals("guard") ? Cluster.PLUGIN : "")
                .set("spark.executor.extraJavaOptions", "")
                .start()) {
          cluster.run(
              1,
              i -> {
                Configurator.setRootLevel(Level.WARN);
                Faults.useGpu();
              });
          long all = process.getProcessCpuTime();
          long own = cpuOfThePluginsThreads();
          for (int job = 0; job < 500; job++) {
            assertThat(cluster.numbers(100).count()).isEqualTo(100);
          }
          cluster.settle();
          String key = round < 0 ? "warm-up" : subject;
          figures.add(key + " process", (process.getProcessCpuTime() - all) / 1e6);
          figures.add(key + " threads", (cpuOfThePluginsThreads() - own) / 1e6);
        }
      }
    }
    Configurator.setRootLevel(Level.INFO);
    Figures.print(
        "",
        "The driver's CPU for 50,000 tasks in 500 jobs, ms. Stock: "
            + figures.spread("stock process")
            + ". With the plugin: "
            + figures.spread("guard process")
            + ", of which its own threads: "
            + figures.spread("guard threads"));
  }

  private static long cpuOfThePluginsThreads() {
    return Thread.getAllStackTraces().keySet().stream()
        .filter(thread -> thread.getName().matches("(?i).*gpu-?guard.*|.*PluginEndpoint"))
        .mapToLong(thread -> ManagementFactory.getThreadMXBean().getThreadCpuTime(thread.getId()))
        .sum();
  }

  @Test
  void hooksOnAHealthyTask() throws Exception {

    for (RunResult run :
        new Runner(
                new OptionsBuilder()
                    .include(HealthyHooks.class.getName())
                    .shouldFailOnError(true)
                    .build())
            .run()) {
      Figures.print(
          "",
          "Hooks on a healthy task, context "
              + run.getParams().getParam("context")
              + " (JMH): "
              + run.getPrimaryResult());
    }
  }

  @Test
  void reportOnAGigabyteInASmallHeap() throws Exception {
    Path log;
    try (Cluster cluster = new Cluster(1, 2)) {
      Path events = Files.createDirectory(cluster.directory.resolve("events"));
      cluster
          .set("spark.eventLog.enabled", true)
          .set("spark.eventLog.dir", events)
          .start()
          .runOnce(Faults::killAndFail);
      cluster.run(500, i -> {});
      log = events.resolve(cluster.spark.sc().applicationId());
    }
    byte[] real = Files.readAllBytes(log);
    try (OutputStream out = Files.newOutputStream(log)) {
      for (long written = 0; written < 1_000_000_000; written += real.length) {
        out.write(real);
      }
    }
    for (int round = 0; round < ROUNDS; round++) {
      long start = System.nanoTime();
      String report = Commands.run("report", log);
      figures.add("report", Files.size(log) / 1000 / Figures.millisSince(start));
      assertThat(report).contains("1 GPU incident on 1 host").doesNotContain("skipped");
    }
    Files.delete(log);
    Figures.print(
        "",
        "Report on 1 GB in a 256 MB heap, MB/s, start-up included: " + figures.spread("report"));
  }
}
