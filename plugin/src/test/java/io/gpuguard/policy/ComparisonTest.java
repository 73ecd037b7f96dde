package io.gpuguard.policy;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.policy.ClusterModel.Hardware;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.function.Consumer;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** How often comparison is wrong, and how soon it is right. It prints the manual's figures. */
class ComparisonTest {
  private static final int APPLICATIONS = Integer.getInteger("applications", 12);

  /** One long stage, or a stream of jobs too small to fill the cluster, or two unlike jobs. */
  private static ClusterModel busy(
      int seed, int gpus, double raciness, int tries, Object... settings) {
    Random random = new Random(seed * 104_729L + gpus);
    ClusterModel cluster = new ClusterModel(random, settings).withGpus(gpus, 1);
    cluster.cores = 1 + 3 * random.nextInt(2);
    Consumer<ModelJob.Task> shape =
        task -> {
          task.length = 250 * (1 + random.nextInt(8));
          task.faultPoint = random.nextInt((int) task.length);
        };
    int jobs = seed % 3 == 0 ? 1 + tries / gpus : 1;
    for (int i = 0; i < jobs; i++) {
      cluster.addJob(i == 0 ? 0 : 3000).addStage(tries / jobs + 1, shape).raciness = raciness;
    }
    if (seed % 3 == 1) {
      cluster.addJob(0).addStage(2 * tries, task -> task.length = 250);
    }
    return cluster;
  }

  @ParameterizedTest
  @ValueSource(ints = {2, 8, 64})
  void randomFaultsOnHealthyGpusQuarantineNone(int gpus) {
    assertThat(100 * wronglyQuarantining(gpus, 0)).isLessThan(APPLICATIONS);
  }

  /** A README limit: until another GPU has got over such a run, the first looks like a bad GPU. */
  @ParameterizedTest
  @ValueSource(ints = {2, 8, 64})
  void faultsThatFavourNewExecutorsSeldomDo(int gpus) {
    assertThat(3 * gpus * wronglyQuarantining(gpus, 0.3)).isLessThanOrEqualTo(2 * APPLICATIONS);
  }

  private static int wronglyQuarantining(int gpus, double coldRaciness) {
    int wrong = 0;
    for (int seed = 0; seed < APPLICATIONS; seed++) {
      double raciness = new double[] {0.01, 0.03, 0.05, 0.1}[seed / 3 % 4];
      ClusterModel cluster = busy(seed, gpus, raciness, (int) (200 / raciness));
      cluster.coldRaciness = coldRaciness;
      cluster.run(() -> cluster.incidents >= 100);
      wrong += cluster.quarantinedGpus.isEmpty() ? 0 : 1;
    }
    System.out.printf(
        "%d healthy GPUs, cold races %s: %d of %d applications quarantined one%n",
        gpus, coldRaciness, wrong, APPLICATIONS);
    return wrong;
  }

  @ParameterizedTest
  @ValueSource(ints = {2, 8, 64})
  void aGpuThatFaultsEveryTaskCostsFourExecutorsAndNoJob(int gpus) {
    for (int seed = 0; seed < APPLICATIONS; seed++) {
      ClusterModel cluster = busy(seed, gpus, 0, 60 * gpus);
      cluster.gpus[0] = Hardware.FAULTS_EVERY_TASK;
      cluster.run(() -> false);
      assertThat(cluster.lostOn[0]).as("seed %d", seed).isLessThanOrEqualTo(4);
      assertThat(cluster.quarantinedGpus).as("seed %d", seed).containsExactly(0);
      assertThat(cluster.jobs).as("seed %d", seed).allMatch(job -> job.ending.equals("success"));
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {2, 8, 64})
  void aGpuThatFaultsTenTimesAsOftenIsFound(int gpus) {
    List<Integer> faults = new ArrayList<>();
    for (int seed = 0; seed < APPLICATIONS / 2; seed++) {
      // The application must outlast the search, which is slowest for two-task jobs on two GPUs.
      ClusterModel cluster = busy(seed, gpus, 0.01, Math.max(9000, 1500 * gpus));
      cluster.gpus[0] = Hardware.FLAKY;
      cluster.run(() -> !cluster.quarantinedGpus.isEmpty());
      assertThat(cluster.quarantinedGpus).as("seed %d", seed).containsExactly(0);
      faults.add(cluster.lostOn[0]);
    }
    Collections.sort(faults);
    System.out.printf(
        "A flaky GPU of %d is found after %d of its faults (%d to %d)%n",
        gpus, faults.get(faults.size() / 2), faults.get(0), faults.get(faults.size() - 1));
  }
}
