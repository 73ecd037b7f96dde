package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Artifacts;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Processes;
import io.gpuguard.it.remote.Act;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.FaultyJobs;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.it.remote.OrdinaryFailure;
import io.gpuguard.it.remote.TypedFailure;
import io.gpuguard.simulated.SimulatedNvml.State;
import java.io.File;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.logging.log4j.Level;
import org.apache.logging.log4j.core.config.Configurator;
import org.apache.spark.TaskContext;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import scala.Tuple2;

/** Long runs, seeded and bounded. Run with bin/check java SoakCheck. */
@Timeout(value = 20, unit = TimeUnit.MINUTES)
class SoakCheck {
  @AfterEach
  void restoreLogging() {
    Configurator.setRootLevel(Level.INFO);
  }

  @Test
  void aHundredFaultsOfMixedShapesInOneApplication() throws Exception {
    List<Act> shapes = new ArrayList<>();
    Arrays.stream(TypedFailure.values()).forEach(typed -> shapes.add(typed.fault));
    Arrays.stream(OrdinaryFailure.values())
        .forEach(
            failure ->
                shapes.add(
                    () -> {
                      Faults.killContext();
                      failure.raise();
                    }));
    for (int i = 0; i < 3; i++) {
      shapes.add(
          () -> {
            Faults.killContext();
            Faults.waitForever();
          });
    }
    Map<Integer, Integer> expected =
        IntStream.range(0, 12).boxed().collect(Collectors.toMap(i -> i % 4, i -> i, Integer::sum));
    Random random = new Random(20);
    try (Cluster cluster =
        new Cluster(2, 2)
            .set("spark.task.maxFailures", 1)
            .set("maxIncidentsPerPartition", 4)
            .start()) {
      for (int job = 1; job <= 100; job++) {
        Marks marks = cluster.marks();
        Act fault = shapes.get(random.nextInt(shapes.size()));
        int mapper = random.nextBoolean() ? random.nextInt(12) : -1;
        Map<Integer, Integer> sums =
            cluster
                .numbers(12)
                .mapToPair(
                    i -> {
                      if (i == mapper && marks.set("fault")) {
                        fault.run();
                      }
                      Faults.useGpu();
                      return new Tuple2<>(i % 4, i);
                    })
                .reduceByKey(Integer::sum, 4)
                .mapValues(
                    sum -> {
                      if (marks.set("fault")) {
                        fault.run();
                      }
                      return sum;
                    })
                .collectAsMap();
        cluster.settle();
        assertThat(sums).as("job %d", job).isEqualTo(expected);
        assertThat(cluster.seen.incidents).as("job %d", job).hasSize(job);
      }
      assertThat(cluster.seen.charged).hasValue(0);
      assertThat(cluster.seen.removals).hasSize(100);
    }
  }

  @Test
  void aHundredThousandOrdinaryFailuresHaltNothingAndLeakNothing() throws Exception {
    Configurator.setRootLevel(Level.ERROR);
    try (Cluster cluster = new Cluster(1, 2).set("spark.task.maxFailures", 11).start()) {
      failTasks(cluster);
      long[] before = usage(cluster);
      for (int round = 0; round < 20; round++) {
        failTasks(cluster);
      }
      long[] after = usage(cluster);
      System.out.println(
          "threads, ours, heap: " + Arrays.toString(before) + " to " + Arrays.toString(after));
      assertThat(cluster.seen.charged).hasValue(105_000);
      assertThat(cluster.seen.removals).isEmpty();
      assertThat(after[1]).as("the plugin's threads").isLessThanOrEqualTo(before[1]);
      assertThat(after[0])
          .as("all threads, with room for Spark's pools")
          .isLessThan(before[0] + 20);
      assertThat(after[2])
          .as("heap, with room for Spark's caches")
          .isLessThan(before[2] + 4_000_000);
    }
  }

  private static void failTasks(Cluster cluster) throws Exception {
    cluster.run(
        500,
        i -> {
          Configurator.setLevel("org.apache.spark", Level.OFF);
          Faults.useGpu();
          if (TaskContext.get().attemptNumber() < 10) {
            (i % 2 == 0 ? OrdinaryFailure.OTHER_LIBRARY : OrdinaryFailure.CUDF_EXCEPTION).raise();
          }
        });
  }

  private static long[] usage(Cluster cluster) {
    return cluster
        .numbers(1)
        .map(
            i -> {
              System.gc();
              return new long[] {
                Thread.getAllStackTraces().size(),
                Thread.getAllStackTraces().keySet().stream()
                    .filter(t -> t.getName().startsWith("gpu-guard"))
                    .count(),
                ManagementFactory.getMemoryMXBean().getHeapMemoryUsage().getUsed()
              };
            })
        .first();
  }

  /** The workers live in the driver's process, so nothing else is left to end the executor. */
  @ParameterizedTest(name = "parked, not halting: {0}")
  @ValueSource(booleans = {false, true})
  void aKilledDriverLeavesNoProcessBehind(boolean parked) throws Exception {
    Cluster cluster = Cluster.withGpus(1, 1).withNvml().set("halt.deadline", "20s");
    cluster.nvml.set(0, State.RECOVERY_ACTION, parked ? 1 : 0);
    ProcessBuilder command =
        new ProcessBuilder(
            Artifacts.repository() + "/bin/spark-submit",
            "--class",
            FaultyJobs.class.getName(),
            "--driver-class-path",
            Artifacts.plugin() + ":" + Artifacts.helpers());
    for (Tuple2<String, String> setting : cluster.conf.remove("spark.extraListeners").getAll()) {
      command.command().addAll(Arrays.asList("--conf", setting._1() + "=" + setting._2()));
    }
    command
        .command()
        .addAll(Arrays.asList(Artifacts.smokeTest(), "1", cluster.directory.toString()));
    Process driver =
        command
            .redirectErrorStream(true)
            .redirectOutput(new File(cluster.directory.toFile(), "driver.log"))
            .start();
    try {
      Cluster.await()
          .until(
              () ->
                  Processes.with("--executor-id").stream()
                      .anyMatch(
                          id ->
                              Processes.read(id, "cwd/stderr")
                                  .contains(
                                      parked ? "has parked this executor" : "halting executor")));
    } finally {
      driver.destroyForcibly().waitFor();
    }
    Cluster.await().until(() -> Processes.with("--executor-id").isEmpty());
  }
}
