package io.gpuguard.it.chaos;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Postgres;
import io.gpuguard.it.harness.SharedServer;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.HdfsLikeRenames;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Jobs with known answers run side by side, while contexts die and executors are killed. */
@Timeout(value = 3, unit = TimeUnit.HOURS)
class ChaosCheck {
  private static final int FAULTS = Integer.getInteger("faults", 6);
  private static final long SEED = Long.getLong("seed", 1);
  private static final int EXECUTORS = 3;
  private static final int USERS = 3;

  private final Set<String> dead = new TreeSet<>();
  private final Map<KnownAnswers.Kind, Integer> finished = new ConcurrentSkipListMap<>();
  private final AtomicInteger jobs = new AtomicInteger();
  private volatile boolean over;
  private int kills;

  @ParameterizedTest(name = "the driver has an error log: {0}")
  @ValueSource(booleans = {true, false})
  void everyAnswerIsRightAndEachDeadContextIsOneIncident(boolean withLog) throws Exception {
    ExecutorService users = java.util.concurrent.Executors.newFixedThreadPool(USERS);
    try (Postgres postgres = new Postgres();
        Cluster cluster =
            (withLog ? withDefaultSettings() : withDefaultSettings().withoutDriverLog()).start()) {
      ChaoticGpu gpu = new ChaoticGpu(cluster.marks(), withLog);
      KnownAnswers answers = new KnownAnswers(cluster, gpu, postgres);
      List<Future<?>> running = new ArrayList<>();
      for (int user = 0; user < USERS; user++) {
        int number = user;
        running.add(users.submit(() -> work(cluster, answers, number)));
      }
      Random random = new Random(SEED);
      while (dead.size() < FAULTS && !hasGoneWrong(cluster, running)) {
        strike(cluster, gpu, random, running);
      }
      over = true;
      for (Future<?> user : running) {
        user.get(3, TimeUnit.MINUTES);
      }
      cluster.settle();
      assertThat(cluster.seen.quarantines).isEmpty();
      assertThat(cluster.seen.incidents)
          .extracting(i -> i.get("executorId").asText())
          .containsExactlyInAnyOrderElementsOf(dead);

      System.out.printf(
          "Chaos on Spark %s, error log %b, seed %d: %d faults, %d kills, %d drains, jobs %s%n",
          cluster.spark.version(),
          withLog,
          SEED,
          dead.size(),
          kills,
          cluster.seen.drains.size(),
          finished);
    } finally {
      users.shutdownNow();
    }
  }

  private static Cluster withDefaultSettings() throws IOException {
    return SharedServer.fair(Cluster.withGpus(EXECUTORS, 1))
        .set("spark.master", "local-cluster[1," + 2 * EXECUTORS + "," + 512 * EXECUTORS + "]")
        .set("spark.executor.cores", 2)
        .set("spark.task.resource.gpu.amount", 0.5)
        .set("spark.memory.offHeap.enabled", true)
        .set("spark.memory.offHeap.size", "64m")
        .set("spark.sql.shuffle.partitions", 4)
        .set("spark.hadoop.fs.checkpoints.impl", HdfsLikeRenames.class.getName())
        .set("spark.sql.autoBroadcastJoinThreshold", -1);
  }

  /** A job that fails, fails the check. */
  private Object work(Cluster cluster, KnownAnswers answers, int user) throws Exception {
    Random random = new Random(SEED * 31 + user);
    cluster.spark.setLocalProperty("spark.scheduler.pool", "user " + user);
    KnownAnswers.Kind[] kinds = KnownAnswers.Kind.values();
    while (!over) {
      KnownAnswers.Kind kind = kinds[random.nextInt(kinds.length)];
      List<Long> answer = new ArrayList<>(answers.run(kind, random));
      Collections.sort(answer);
      assertThat(answer.equals(KnownAnswers.RIGHT))
          .as("%s gave %d rows, from %s", kind, answer.size(), answer.stream().findFirst())
          .isTrue();
      finished.merge(kind, 1, Integer::sum);
      jobs.incrementAndGet();
    }
    return null;
  }

  /** One fault, a close pair, all at once, or a fault and a kill. Then each user gets work done. */
  private void strike(Cluster cluster, ChaoticGpu gpu, Random random, List<Future<?>> users)
      throws Exception {
    int done = jobs.get();
    BooleanSupplier stopped = () -> hasGoneWrong(cluster, users);
    Cluster.await().until(() -> stopped.getAsBoolean() || jobs.get() >= done + USERS);
    Cluster.await().until(() -> live(cluster).size() == EXECUTORS);
    List<String> live = live(cluster);
    Collections.shuffle(live, random);
    int shape = random.nextInt(6);
    List<String> doomed = live.subList(0, shape < 3 ? 1 : shape < 5 ? 2 : EXECUTORS);
    Faults.workFor(random.nextInt(500));
    for (String executor : doomed) {
      gpu.doom(executor);
      Faults.workFor(shape == 4 ? random.nextInt(600) : 0);
    }
    if (shape == 0) {
      Cluster.await().until(() -> stopped.getAsBoolean() || gpu.hasDied(live.get(0)));
      Faults.workFor(random.nextInt(400));
      cluster.signal(live.get(1), "KILL");
      kills++;
    }
    List<String> ending = shape == 0 ? live.subList(0, 2) : doomed;
    Cluster.await()
        .until(() -> stopped.getAsBoolean() || cluster.seen.removals.keySet().containsAll(ending));
    dead.addAll(doomed);
  }

  private static boolean hasGoneWrong(Cluster cluster, List<Future<?>> users) {
    return users.stream().anyMatch(Future::isDone) || !cluster.seen.quarantines.isEmpty();
  }

  private static List<String> live(Cluster cluster) {
    List<String> live = new ArrayList<>(new TreeSet<>(cluster.seen.added));
    live.removeAll(cluster.seen.removals.keySet());
    return live;
  }
}
