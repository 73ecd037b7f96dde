package io.gpuguard.it.comparison;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.it.comparison.Choices.Call;
import io.gpuguard.it.comparison.Choices.Fault;
import io.gpuguard.it.comparison.Choices.Logs;
import io.gpuguard.it.comparison.Choices.OnError;
import io.gpuguard.it.comparison.Choices.Shares;
import io.gpuguard.it.comparison.Choices.Sink;
import io.gpuguard.it.comparison.Choices.Where;
import io.gpuguard.it.comparison.Scenario.Condition;
import io.gpuguard.it.comparison.Workloads.Kind;
import io.gpuguard.it.harness.Artifacts;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Postgres;
import io.gpuguard.it.harness.SharedServer;
import io.gpuguard.it.remote.Act;
import io.gpuguard.it.remote.HdfsLikeRenames;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.it.remote.Saboteur;
import io.gpuguard.simulated.SimulatedCuda.Control;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/**
 * Runs the same cases on stock Spark and with the plugin, compares data and errors, and checks that
 * no limit ran out. With {@code -Dfaults=N} it covers every pair of {@link Choices}, and adds that
 * many seeded random faults. With {@code -DnoLog=true} the CUDA driver has no error log.
 */
@Timeout(value = 4, unit = TimeUnit.HOURS)
class ComparisonCheck {
  private static final int FAULTS = Integer.getInteger("faults", 0);
  private static final long SEED = Long.getLong("seed", 1);
  private static final String ONLY = System.getProperty("scenarios", ".*");
  static final boolean NO_LOG = Boolean.getBoolean("noLog");
  private static final int EXECUTORS = 2;
  private static final long DRAIN_MILLIS = 30_000;

  private final List<String> differences = new ArrayList<>();
  private final Map<String, Integer> counts = new TreeMap<>();

  private static List<Case> cases() {
    Random random = new Random(SEED);
    List<Case> all = listed(random);
    composed(random).forEach(choices -> all.add(new ComposedCase(choices)));
    all.removeIf(one -> !one.toString().matches(ONLY));
    return all;
  }

  private static List<Choices> composed(Random random) {
    List<Choices> all =
        new ArrayList<>(
            Arrays.asList(
                new Choices(
                    Where.POOL_WITHOUT_CONTEXT,
                    Shares.FUTURE_WITH_TIME_OUT,
                    Sink.JDBC,
                    Fault.OWN_FAULT),
                new Choices(
                    Where.POOL_WITH_CONTEXT, Shares.FUTURE_WITH_TIME_OUT, Fault.NEIGHBOURS_FAULT),
                new Choices(OnError.IGNORES, Logs.ONLY_THE_FIRST_LINE, Fault.OWN_FAULT),
                new Choices(Sink.SOCKET, Call.IN_FOREACH_BATCH, Fault.NEIGHBOURS_FAULT_CPU_ONLY)));
    // spark-rapids' jar is built for Scala 2.12, and is a large download.
    boolean withRapids = FAULTS > 0 && System.getenv("SPARK_SCALA_VERSION").equals("2.12");
    if (FAULTS > 0) {
      all.add(
          new Choices(Where.POOL_WITHOUT_CONTEXT, Shares.FUTURE_WITH_TIME_OUT, Fault.OWN_FAULT));
      all.addAll(Choices.coveringEveryPair(random, withRapids));
    }
    if (NO_LOG) {
      // A task that has committed and one that is stopped both wait at their last check.
      all.add(
          new Choices(
              Where.DETACHED_SERVER,
              Shares.PERMIT,
              OnError.WRITES_NULL,
              Sink.JDBC,
              Fault.NEIGHBOURS_FAULT));
    }
    for (int fault = 0; fault < Math.max(2, FAULTS / 2); fault++) {
      Choices choices = Choices.withAFault(random, false);
      all.add(choices.with(Fault.NO_FAULT));
      all.add(choices);
    }
    return all;
  }

  private static List<Case> listed(Random random) {
    List<Case> all = new ArrayList<>();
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
    for (int fault = 0; fault < FAULTS / 2; fault++) {
      all.add(
          new Scenario(
              Kind.values()[random.nextInt(Kind.values().length)],
              random.nextBoolean() ? Condition.A_NEIGHBOURS_FAULT : Condition.ITS_OWN_FAULT,
              random.nextInt(Workloads.ROWS)));
    }

    return all;
  }

  private static boolean isAKnownTrap(Kind kind, Condition condition) {
    return (condition == Condition.ITS_OWN_FAULT
            ? EnumSet.of(Kind.BARRIER_SAVE, Kind.BARRIER_SOCKET, Kind.REPARTITION)
            : EnumSet.of(Kind.LOCAL_CHECKPOINT, Kind.LOCAL_CHECKPOINT_OF_A_DATAFRAME))
        .contains(kind);
  }

  @Test
  void thePluginIsNeverWorseThanStockSpark() throws Exception {
    List<Case> cases = cases();
    assertThat(cases).isNotEmpty();
    try (Postgres postgres = new Postgres()) {
      postgres.execute("create table locks (id bigint primary key)");
      List<Outcome> stock = runAll(cases, postgres, false);
      List<Outcome> guarded = runAll(cases, postgres, true);
      for (int i = 0; i < cases.size(); i++) {
        compare(cases.get(i), stock.get(i), guarded.get(i));
      }
    }
    System.out.printf("Comparison, seed %d: %d cases, %s%n", SEED, cases.size(), counts);
    assertThat(differences).isEmpty();
  }

  private void compare(Case one, Outcome stock, Outcome guarded) {
    counts.merge(
        one.condition() + ": stock " + stock.word() + ", plugin " + guarded.word(),
        1,
        Integer::sum);
    if (!one.isFine(stock, guarded)) {
      differences.add(one + ". Stock Spark " + stock + ". The plugin " + guarded + "\n");
    }
  }

  private List<Outcome> runAll(List<Case> cases, Postgres postgres, boolean withThePlugin)
      throws Exception {
    List<Outcome> outcomes = new ArrayList<>();
    try (Cluster cluster = cluster(withThePlugin).start()) {
      Workloads workloads = new Workloads(cluster, postgres);
      for (Case one : cases) {
        awaitExecutors(cluster, withThePlugin);
        cluster.seen.incidents.clear();
        cluster.seen.drains.clear();
        long start = System.nanoTime();
        Outcome outcome = one.run(cluster, workloads);
        System.out.printf(
            "%s: %s: %s, in %d ms%n",
            withThePlugin ? "Plugin" : "Stock",
            one,
            outcome.word(),
            (System.nanoTime() - start) / 1_000_000);
        outcomes.add(outcome);
        cluster.settle();
        if (withThePlugin) {
          examineIncidents(cluster, one, outcome);
        } else if (one.hasAFault()) {
          reviveTheContexts(cluster);
        }
      }
      assertThat(cluster.log.text())
          .doesNotContain(
              "this Spark differs",
              "spark-gpu-guard failed at",
              "within spark.gpuGuard.",
              "is keeping results waiting");
    }
    return outcomes;
  }

  /** No case here needs a halted executor for long, so none may stay until a limit runs out. */
  private void examineIncidents(Cluster cluster, Case one, Outcome outcome) throws Exception {
    if (cluster.seen.incidents.size() > (one.hasAFault() ? 1 : 0)) {
      differences.add(one + ". Too many incidents: " + cluster.seen.incidents + "\n");
    }
    for (JsonNode incident : cluster.seen.incidents) {
      String executor = incident.get("executorId").asText();
      Cluster.await()
          .until(
              () ->
                  !incident.get("halted").asBoolean()
                      || cluster.seen.removedAt.containsKey(executor));
      cluster.settle();
      long stayed =
          cluster.seen.removedAt.getOrDefault(executor, 0L)
              - Instant.parse(incident.get("time").asText()).toEpochMilli();
      if (stayed > DRAIN_MILLIS - 1000
          || (incident.get("halted").asBoolean()
              && cluster.stderr(executor).contains("the driver did not answer"))) {
        differences.add(one + ". A limit ran out: the executor stayed for " + stayed + " ms\n");
      }
      outcome.wasToldOfWrongRows |= incident.has("jobsThatMayHaveSentWrongRows");
      outcome.wasToldOfDoubles |=
          incident.has("jobsThatMayHaveSentRowsTwice")
              || cluster.seen.drains.stream()
                  .anyMatch(drain -> !drain.path("jobsOfStoppedTasks").isEmpty());
    }
  }

  /** The timers are scaled down, so that all that acts on one really acts. */
  private static Cluster cluster(boolean withThePlugin) throws Exception {
    Cluster cluster =
        SharedServer.fair(Cluster.withGpus(EXECUTORS, 1))
            .set("spark.master", "local-cluster[1," + 2 * EXECUTORS + "," + 512 * EXECUTORS + "]")
            .set("spark.executor.cores", 2)
            .set("spark.task.resource.gpu.amount", 0.5)
            .set("spark.sql.shuffle.partitions", 2)
            .set("spark.hadoop.fs.checkpoints.impl", HdfsLikeRenames.class.getName())
            .set("spark.scheduler.barrier.maxConcurrentTasksCheck.interval", "1s")
            .set(
                "spark.executorEnv.RAPIDS_JAR",
                FAULTS > 0 ? Artifacts.tool("rapids") + "/rapids-4-spark_2.12.jar" : "")
            .set("drain.timeout", DRAIN_MILLIS + "ms")
            .set("watchdog.interval", "50ms")
            .set("stall.timeout", "1s")
            .set("quarantine.timeout", "15s")
            .set("quarantine.waitForGpu", "15s");
    if (NO_LOG) {
      cluster.withoutDriverLog();
    }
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
