package io.gpuguard.driver.policy;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.config.Settings;
import io.gpuguard.driver.policy.ClusterModel.Code;
import io.gpuguard.driver.policy.ClusterModel.Hardware;
import io.gpuguard.driver.policy.ClusterModel.Identity;
import io.gpuguard.driver.policy.ClusterModel.Job;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/**
 * The design's promises, over seeded clusters: every job ends, no innocent job is cancelled, no
 * wait outlasts its limit, and no executor is removed at work, which the rig checks as it happens.
 */
class EveryJobEndsTest {
  private static final int SEEDS = Integer.getInteger("seeds", 2000);
  private static final long DAY = 86_400_000;
  private static final List<String> ENDINGS =
      Arrays.asList(
          "success",
          "abandoned",
          "which faulted alone",
          "keep undoing",
          "no suspect could be run",
          "no partition to blame",
          "no usable GPU");

  @Test
  void overRandomJobsFaultsAndGpus() {
    Map<String, Integer> endings = new TreeMap<>();
    int innocentsAtRisk = 0;
    for (int seed = 0; seed < SEEDS; seed++) {
      ClusterModel cluster = ClusterModel.of(seed);
      int tasks = cluster.jobs.stream().mapToInt(job -> job.tasks.size()).sum();
      // No task is started more than ten times the limit.
      int bound = (tasks + cluster.gpus.length) * 10 * cluster.settings.maxIncidentsPerPartition;
      while (cluster.jobs.stream().anyMatch(job -> job.ending == null) && cluster.now < DAY) {
        cluster.step();
      }
      assertThat(cluster.now).as("time, seed %d", seed).isLessThan(DAY);
      assertThat(cluster.incidents).as("incidents, seed %d", seed).isLessThanOrEqualTo(bound);
      assertThat(cluster.longestWait)
          .as("longest wait, seed %d", seed)
          .isLessThanOrEqualTo(cluster.settings.isolationMaxWait + 2 * ClusterModel.STEP);
      for (Job job : cluster.jobs) {
        endings.merge(
            ENDINGS.stream().filter(job.ending::contains).findFirst().get(), 1, Integer::sum);
        if (isInnocent(job) && canBeCleared(cluster)) {
          innocentsAtRisk += cluster.incidents > 1 ? 1 : 0;
          assertThat(job.ending).as("job %d, seed %d", job.id, seed).isIn("success", "abandoned");
        }
      }
    }
    assertThat(endings).containsOnlyKeys(ENDINGS);
    assertThat(innocentsAtRisk).isGreaterThan(SEEDS / 10);
  }

  private static boolean isInnocent(Job job) {
    return job.tasks.stream().allMatch(task -> task.code.compareTo(Code.FAULTS_ONCE) <= 0);
  }

  /**
   * Suspects can be isolated, a good GPU is left, and the bad ones can be told from it. Faulting
   * alone on two GPUs that show nothing is just what a bad partition does, so one such is the most.
   */
  private static boolean canBeCleared(ClusterModel cluster) {
    Settings settings = cluster.settings;
    Hardware[] gpus = cluster.gpus;
    long silent = Arrays.stream(gpus).filter(gpu -> gpu.compareTo(Hardware.FLAKY) >= 0).count();
    boolean badOnesAreWithheld =
        settings.quarantines
            && settings.quarantineTimeout >= 3_600_000
            && cluster.identity.compareTo(Identity.ADDRESS) <= 0
            && silent <= 1;
    return settings.isolates
        && settings.isolationMaxWait >= 300_000
        && IntStream.range(0, gpus.length)
            .anyMatch(i -> gpus[i] == Hardware.GOOD && !cluster.quarantinedGpus.contains(i))
        && (badOnesAreWithheld || Arrays.stream(gpus).allMatch(gpu -> gpu == Hardware.GOOD));
  }
}
