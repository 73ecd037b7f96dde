package io.gpuguard.it.comparison;

import static java.util.stream.Collectors.toList;
import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.comparison.Scenario.Condition;
import io.gpuguard.it.comparison.Workloads.Kind;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Postgres;
import io.gpuguard.it.harness.SharedServer;
import io.gpuguard.it.remote.Act;
import io.gpuguard.it.remote.HdfsLikeRenames;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.it.remote.Saboteur;
import io.gpuguard.simulated.SimulatedCuda.Control;
import java.io.IOException;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/**
 * Runs the same scenarios on stock Spark and with the plugin, and compares data, errors and time.
 * With {@code -Dfaults=N} it adds that many seeded random faults.
 */
@Timeout(value = 4, unit = TimeUnit.HOURS)
class ComparisonCheck {
  private static final int FAULTS = Integer.getInteger("faults", 0);
  private static final long SEED = Long.getLong("seed", 1);
  private static final String ONLY = System.getProperty("scenarios", ".*");
  private static final int EXECUTORS = 2;

  private final List<String> differences = new ArrayList<>();
  private final Map<String, Integer> counts = new TreeMap<>();

  private static List<Scenario> scenarios() {
    List<Scenario> all = new ArrayList<>();
    for (Condition condition : Condition.values()) {
      for (Kind kind : Kind.values()) {
        boolean inTheShortForm =
            condition.hasAFault()
                ? isAKnownTrap(kind, condition)
                : kind.ordinal() % 3 == condition.ordinal();
        if (inTheShortForm || FAULTS > 0) {
          // A repartition is at risk once some reducers have finished and others have not.
          all.add(new Scenario(kind, condition, kind == Kind.REPARTITION ? 430 : 250));
        }
      }
    }
    Random random = new Random(SEED);
    for (int fault = 0; fault < FAULTS; fault++) {
      all.add(
          new Scenario(
              Kind.values()[random.nextInt(Kind.values().length)],
              random.nextBoolean() ? Condition.A_NEIGHBOURS_FAULT : Condition.ITS_OWN_FAULT,
              random.nextInt(Workloads.ROWS)));
    }
    all.removeIf(scenario -> !scenario.toString().matches(ONLY));
    return all;
  }

  private static boolean isAKnownTrap(Kind kind, Condition condition) {
    return (condition == Condition.ITS_OWN_FAULT
            ? EnumSet.of(Kind.BARRIER_SAVE, Kind.BARRIER_SOCKET, Kind.REPARTITION)
            : EnumSet.of(
                Kind.JDBC,
                Kind.SOCKET,
                Kind.LOCAL_CHECKPOINT,
                Kind.LOCAL_CHECKPOINT_OF_A_DATAFRAME))
        .contains(kind);
  }

  @Test
  void thePluginIsNeverWorseThanStockSpark() throws Exception {
    List<Scenario> scenarios = scenarios();
    assertThat(scenarios).isNotEmpty();
    try (Postgres postgres = new Postgres()) {
      List<Outcome> stock = runAll(scenarios, postgres, false);
      List<Outcome> guarded = runAll(scenarios, postgres, true);
      long[] healthyMillis = new long[2];
      for (int i = 0; i < scenarios.size(); i++) {
        compare(scenarios.get(i), stock.get(i), guarded.get(i));
        if (!scenarios.get(i).condition.hasAFault()) {
          healthyMillis[0] += stock.get(i).millis;
          healthyMillis[1] += guarded.get(i).millis;
        }
      }
      System.out.printf(
          "Comparison, seed %d: %d scenarios, %s. With no fault, %d ms on stock Spark and %d ms with the plugin.%n",
          SEED, scenarios.size(), counts, healthyMillis[0], healthyMillis[1]);
    }
    assertThat(differences).isEmpty();
  }

  private void compare(Scenario scenario, Outcome stock, Outcome guarded) {
    boolean fine;
    if (scenario.kind == Kind.DIVISION_BY_ZERO) {
      // Its failing partition may wait for another GPU.
      fine = ArithmeticException.class.getName().equals(guarded.error);
    } else if (!scenario.condition.hasAFault()) {
      // Only a wait of the plugin's own could take this long. Speed is for the benchmarks.
      fine = stock.isRight() && guarded.isRight() && guarded.millis < 2 * stock.millis + 10_000;
    } else if (guarded.error != null) {
      fine = stock.error != null && scenario.kind.cannotRunTwice() && guarded.doubled() == 0;
    } else {
      // Spark itself runs a task again that meets the fault, with what it had sent so far.
      fine =
          guarded.isRight()
              || (scenario.kind == Kind.SOCKET
                  && scenario.condition == Condition.ITS_OWN_FAULT
                  && guarded.rows.stream().distinct().collect(toList()).equals(Workloads.RIGHT));
    }
    counts.merge(
        scenario.condition + ": stock " + word(stock) + ", plugin " + word(guarded),
        1,
        Integer::sum);
    if (!fine) {
      differences.add(scenario + ". Stock Spark " + stock + ". The plugin " + guarded);
    }
  }

  private static String word(Outcome outcome) {
    return outcome.isRight() ? "right" : outcome.error != null ? "failed" : "sent rows twice";
  }

  private List<Outcome> runAll(List<Scenario> scenarios, Postgres postgres, boolean withThePlugin)
      throws Exception {
    List<Outcome> outcomes = new ArrayList<>();
    try (Cluster cluster = cluster(withThePlugin).start()) {
      Workloads workloads = new Workloads(cluster, postgres);
      for (Scenario scenario : scenarios) {
        awaitExecutors(cluster, withThePlugin);
        int removed = cluster.seen.removals.size();
        int incidents = cluster.seen.incidents.size();
        outcomes.add(scenario.run(cluster, workloads));
        System.out.println(
            (withThePlugin ? "Plugin: " : "Stock: ")
                + scenario
                + " took "
                + outcomes.get(outcomes.size() - 1).millis);
        cluster.settle();
        if (!withThePlugin && scenario.condition.hasAFault()) {
          reviveTheContexts(cluster);
        } else if (cluster.seen.incidents.size() > incidents) {
          Cluster.await().until(() -> cluster.seen.removals.size() > removed);
        }
        if (!scenario.condition.hasAFault()) {
          assertThat(cluster.seen.incidents).as("incidents after %s", scenario).hasSize(incidents);
        }
      }
      assertThat(cluster.log.text())
          .doesNotContain("this Spark differs", "spark-gpu-guard failed at");
      counts.merge("halts", cluster.seen.incidents.size(), Integer::sum);
    }
    return outcomes;
  }

  /** The timers are scaled down, so that all that acts on one really acts. */
  private static Cluster cluster(boolean withThePlugin) throws IOException {
    Cluster cluster =
        SharedServer.fair(Cluster.withGpus(EXECUTORS, 1))
            .set("spark.master", "local-cluster[1," + 2 * EXECUTORS + "," + 512 * EXECUTORS + "]")
            .set("spark.executor.cores", 2)
            .set("spark.task.resource.gpu.amount", 0.5)
            .set("spark.sql.shuffle.partitions", 2)
            .set("spark.hadoop.fs.checkpoints.impl", HdfsLikeRenames.class.getName())
            .set("spark.scheduler.barrier.maxConcurrentTasksCheck.interval", "1s")
            .set("watchdog.interval", "50ms")
            .set("stall.timeout", "1s")
            .set("quarantine.timeout", "15s")
            .set("quarantine.waitForGpu", "15s");
    return withThePlugin ? cluster : cluster.set("spark.plugins", Saboteur.class.getName());
  }

  /** With the plugin, until both have told the driver that they can take a peer's blocks. */
  private static void awaitExecutors(Cluster cluster, boolean withThePlugin) throws Exception {
    Cluster.await()
        .until(() -> cluster.seen.added.size() - cluster.seen.removals.size() == EXECUTORS);
    if (withThePlugin) {
      cluster.awaitExecutors(EXECUTORS);
    }
    inEverySlot(cluster, () -> {});
  }

  /** Only the simulator can. On stock Spark an operator would have to restart those executors. */
  private static void reviveTheContexts(Cluster cluster) throws Exception {
    inEverySlot(cluster, () -> Control.RESET.apply());
  }

  private static void inEverySlot(Cluster cluster, Act work) throws Exception {
    Marks marks = cluster.marks();
    cluster.run(
        2 * EXECUTORS,
        slot -> {
          marks.set("slot " + slot);
          for (int other = 0; other < 2 * EXECUTORS; other++) {
            marks.await("slot " + other);
          }
          work.run();
        });
  }
}
