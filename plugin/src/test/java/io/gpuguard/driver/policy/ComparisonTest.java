package io.gpuguard.driver.policy;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.driver.policy.ClusterModel.Hardware;
import io.gpuguard.incident.Ledger;
import io.gpuguard.incident.Quarantine;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.function.Consumer;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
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
      ClusterModel cluster = busy(seed, gpus, 0.01, 1500 * gpus);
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

  /** Each application is too short to find anything out by itself. */
  @ParameterizedTest
  @CsvSource({"2, GOOD", "8, GOOD", "2, FAULTS_EVERY_TASK", "8, FAULTS_EVERY_TASK"})
  void applicationsThatShareADirectoryFindOnlyABadGpu(int gpus, Hardware first) {
    int wrong = 0;
    for (int fleet = 0; fleet < APPLICATIONS; fleet++) {
      List<Quarantine> records = new ArrayList<>();
      for (int application = 0;
          records.size() < (first == Hardware.GOOD ? 100 : 6);
          application++) {
        ClusterModel cluster =
            new ClusterModel(
                    new Random(1000L * fleet + application),
                    "quarantine.shared",
                    true,
                    "incidentDir",
                    "/unused")
                .withGpus(gpus, 1);
        cluster.policy.othersQuarantine(Collections.emptyList(), cluster.now);
        cluster.gpus[0] = first;
        cluster
                .addJob(0)
                .addStage(first == Hardware.GOOD ? 3 * gpus : gpus, task -> task.length = 500)
                .raciness =
            first == Hardware.GOOD ? 0.1 : 0;
        cluster.run(() -> false);
        for (Quarantine record : cluster.announced) {
          record.applicationId = "app-" + application;
          record.stamp(String.format("r%04d", records.size()), Duration.ofHours(1));
          records.add(record);
        }
      }
      List<Quarantine> found = new Ledger(records).inForce(Instant.now());
      if (first == Hardware.GOOD) {
        wrong += found.isEmpty() ? 0 : 1;
      } else {
        assertThat(found).extracting(record -> record.gpu.uuid).containsOnly("GPU-0");
      }
    }
    System.out.printf(
        "%d GPUs, the first %s: %d of %d fleets quarantined a healthy one%n",
        gpus, first, wrong, APPLICATIONS);
    assertThat(100 * wrong).isLessThan(APPLICATIONS);
  }
}
