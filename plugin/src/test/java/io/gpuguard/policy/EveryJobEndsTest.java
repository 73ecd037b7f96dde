package io.gpuguard.policy;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.config.Settings;
import io.gpuguard.policy.ClusterModel.Hardware;
import io.gpuguard.policy.ClusterModel.Identity;
import io.gpuguard.policy.ModelJob.Code;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import org.junit.jupiter.api.Test;

/**
 * The design's promises, over seeded clusters: every job ends, no innocent job fails, next to no
 * healthy GPU is quarantined, no wait outlasts its limit, and no executor is removed at work, which
 * the rig checks as it happens.
 */
class EveryJobEndsTest {
  private static final int SEEDS = Integer.getInteger("seeds", 200);
  private static final long DAY = 86_400_000;
  private static final List<String> ENDINGS =
      Arrays.asList(
          "success",
          "abandoned",
          "failed 4 times",
          "which faulted alone",
          "it reported the fault",
          "undid its work",
          "no usable GPU");

  @SafeVarargs
  private static <T> T pick(Random random, T... options) {
    return options[random.nextInt(options.length)];
  }

  /** Half have the default settings and Spark's ordinary behaviour. */
  static ClusterModel cluster(int seed) {
    Random random = new Random(seed * 7919L);
    boolean odd = seed % 2 == 1;
    Identity identity =
        odd ? pick(random, Identity.values()) : pick(random, Identity.UUID, Identity.ADDRESS);
    ClusterModel cluster =
        new ClusterModel(
            random,
            "spark.master",
            identity == Identity.NEW_POD_EACH_TIME ? "k8s://" : "yarn",
            "maxIncidentsPerPartition",
            odd ? pick(random, 1, 2, 3, 4, 5) : 4,
            "isolation.maxWait",
            odd ? pick(random, "0", "3s", "5min") : "5min",
            "quarantine.enabled",
            !odd || random.nextInt(4) > 0,
            "quarantine.timeout",
            odd ? pick(random, "1s", "30s", "1h") : "1h",
            "quarantine.waitForGpu",
            odd ? "60s" : "5min");
    int gpus = random.nextInt(40) == 0 ? 64 : pick(random, 1, 2, 2, 3, 4, 8);
    cluster.withGpus(gpus, pick(random, 1, 1, 2));
    cluster.identity = identity;
    cluster.cores = 1 + random.nextInt(5);
    cluster.mps = random.nextInt(8) == 0;
    cluster.drains = random.nextBoolean();
    cluster.dropRate = odd ? pick(random, 0.0, 0.3) : 0;
    cluster.cancellingFails = odd && random.nextInt(4) == 0;
    for (int bad = random.nextInt(3); bad > 0; bad--) {
      cluster.gpus[random.nextInt(gpus)] = pick(random, Hardware.values());
    }
    for (int j = random.nextInt(6); j >= 0; j--) {
      addJob(cluster, random, 2 + 2 * gpus);
    }
    return cluster;
  }

  private static void addJob(ClusterModel cluster, Random random, int width) {
    ModelJob job = cluster.addJob(random.nextInt(8000));
    job.abandonedAt =
        random.nextInt(10) == 0 ? job.submittedAt + random.nextInt(9000) : Long.MAX_VALUE;
    Code flaw = random.nextBoolean() ? Code.GOOD : pick(random, Code.values());
    int oneIn = pick(random, 1, 4, 12);
    for (int stages = random.nextInt(3); stages >= 0; stages--) {
      long length = pick(random, 250, 500, 1000, 12_000, 30_000, 100_000);
      job.addStage(
          1 + random.nextInt(width),
          task -> {
            task.code = random.nextInt(oneIn) == 0 ? flaw : Code.GOOD;
            task.length = length;
            task.faultPoint = (long) (random.nextDouble() * length);
          });
    }
  }

  @Test
  void overRandomJobsFaultsAndGpus() {
    Map<String, Integer> endings = new TreeMap<>();
    List<String> wronged = new ArrayList<>();
    int innocentsAtRisk = 0;
    int executorsLost = 0;
    long healthyGpusLost = 0;
    for (int seed = 0; seed < SEEDS; seed++) {
      ClusterModel cluster = cluster(seed);
      cluster.run(() -> cluster.now > DAY);
      assertThat(cluster.now).as("time, seed %d", seed).isLessThan(DAY);
      assertThat(cluster.longestWait)
          .as("longest wait, seed %d", seed)
          .isLessThanOrEqualTo(cluster.settings.isolationMaxWait + 2 * ClusterModel.STEP);
      assertThat(cluster.innocentWait).as("wait of innocent tasks, seed %d", seed).isZero();
      executorsLost += cluster.incidents;
      healthyGpusLost +=
          cluster.quarantinedGpus.stream()
              .filter(gpu -> cluster.gpus[gpu] == Hardware.GOOD)
              .count();
      for (ModelJob job : cluster.jobs) {
        String ending = ENDINGS.stream().filter(job.ending::contains).findFirst().get();
        endings.merge(ending, 1, Integer::sum);
        if (job.isInnocent() && isWithinTheReadmesLimits(cluster)) {
          innocentsAtRisk += cluster.incidents > 1 ? 1 : 0;
          if (ENDINGS.indexOf(ending) > 1) {
            wronged.add("seed " + seed + ", job " + job.id + ": " + ending);
          }
        }
      }
    }
    System.out.println(
        endings
            + "; innocent jobs beside incidents: "
            + innocentsAtRisk
            + "; executors lost: "
            + executorsLost
            + "; healthy GPUs quarantined: "
            + healthyGpusLost);
    assertThat(wronged).isEmpty();
    assertThat(healthyGpusLost).isLessThanOrEqualTo(SEEDS / 2000);
    assertThat(endings).containsOnlyKeys(ENDINGS);
    assertThat(innocentsAtRisk).isGreaterThan(SEEDS / 5);
  }

  private static boolean isWithinTheReadmesLimits(ClusterModel cluster) {
    Settings settings = cluster.settings;
    List<Hardware> gpus = Arrays.asList(cluster.gpus);
    long silent = gpus.stream().filter(gpu -> gpu.compareTo(Hardware.FLAKY) >= 0).count();
    boolean badOnesCanBeAvoided =
        settings.quarantines
            && settings.quarantineTimeout >= 3_600_000
            && cluster.identity.compareTo(Identity.ADDRESS) <= 0
            && silent <= 1;
    return settings.isolates
        && settings.isolationMaxWait >= 300_000
        && !cluster.mps
        && (cluster.drains
            || cluster.jobs.stream()
                .flatMap(ModelJob::tasks)
                .noneMatch(task -> task.code == Code.KILLS_AFTER_SUCCESS))
        && gpus.contains(Hardware.GOOD)
        && (badOnesCanBeAvoided || gpus.stream().allMatch(Hardware.GOOD::equals));
  }
}
