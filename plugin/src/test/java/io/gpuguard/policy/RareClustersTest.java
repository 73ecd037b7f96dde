package io.gpuguard.policy;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.policy.ClusterModel.Hardware;
import io.gpuguard.policy.ModelJob.Code;
import io.gpuguard.record.Quarantine;
import java.time.Duration;
import java.util.Arrays;
import java.util.Collections;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Models that random clusters seldom are. Each needs a rule that those don't miss. */
class RareClustersTest {
  private static final long MINUTE = 60_000;
  private static final long HOUR = 60 * MINUTE;

  private ClusterModel cluster;

  static IntStream seeds() {
    return IntStream.range(0, 4);
  }

  private void with(int seed, int gpus, Object... settings) {
    cluster = new ClusterModel(new Random(seed * 7919L), settings).withGpus(gpus, 1);
  }

  private ModelJob job(long after, int partitions, long length, Code code) {
    return cluster
        .addJob(after)
        .addStage(
            partitions,
            task -> {
              task.code = code;
              task.length = length;
              task.faultPoint = length / 2;
            });
  }

  private void finish(ModelJob job) {
    cluster.run(() -> job.ending != null || cluster.now > 24 * HOUR);
    assertThat(job.ending).isEqualTo("success");
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void aJobOutlivesOneFaultOnEveryGpuAtOnce(int seed) {
    with(seed, 64);
    finish(job(0, 64, MINUTE, Code.FAULTS_ONCE));
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void aLongJobOutlivesAStreamOfBadOnes(int seed) {
    with(seed, 1);
    cluster.cores = 2;
    ModelJob innocent = job(0, 1, 30 * MINUTE, Code.GOOD);
    IntStream.range(0, 12).forEach(i -> job(20 * MINUTE, 1, 500, Code.FAULTS));
    finish(innocent);
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void aLateKernelThatKeepsKillingAnIdleExecutorEndsItsJob(int seed) {
    with(seed, 2, "quarantine.enabled", false);
    ModelJob job = job(0, 2, HOUR, Code.GOOD).addStage(1, task -> task.length = 500);
    job.stages.get(0).get(1).code = Code.KILLS_AFTER_SUCCESS;
    job.stages.get(0).get(1).length = 500;
    cluster.run(() -> false);
    assertThat(job.ending).contains("undid its work");
    assertThat(cluster.incidents).isEqualTo(16);
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void aPauseEndsThoughTheOtherGpuStaysBusy(int seed) {
    with(seed, 2);
    job(0, 1, 10 * HOUR, Code.GOOD);
    job(MINUTE, 1, 500, Code.FAILS);
    finish(job(MINUTE, 1, 500, Code.GOOD));
    assertThat(cluster.now).isLessThan(cluster.settings.quarantineTimeout + 10 * MINUTE);
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void aBugDoesNotHoldUpTheWorkThatIsSucceedingBesideIt(int seed) {
    with(seed, 2);
    cluster.cores = 2;
    job(0, 2, HOUR, Code.GOOD);
    ModelJob neighbour = job(MINUTE, 100, 500, Code.GOOD);
    job(5000, 1, 5000, Code.FAILS);
    finish(neighbour);
    assertThat(cluster.now).isLessThan(3 * MINUTE);
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void aRacyJobAfterMuchCleanWorkCostsNoGpu(int seed) {
    with(seed, 4);
    job(0, 4000, 250, Code.GOOD);
    finish(job(10 * MINUTE, 60, 500, Code.FAULTS_ONCE));
    assertThat(cluster.quarantinedGpus).isEmpty();
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void aRacyJobThatOnlyOneGpuIsFreeForCostsNone(int seed) {
    with(seed, 2);
    job(0, 1, HOUR, Code.GOOD);
    finish(job(MINUTE, 30, 500, Code.FAULTS_ONCE));
    assertThat(cluster.quarantinedGpus).isEmpty();
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void comparisonFindsSeveralBadGpusButTakesHalfAtMost(int seed) {
    with(seed, 8);
    Arrays.fill(cluster.gpus, 0, 5, Hardware.FAULTS_EVERY_TASK);
    job(0, 1000, 500, Code.GOOD);
    cluster.run(() -> cluster.now > HOUR);
    assertThat(cluster.quarantinedGpus).hasSize(4).isSubsetOf(0, 1, 2, 3, 4);
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void neitherBugsNorAGpuThatIsOutHideTheNextBadOne(int seed) {
    with(seed, 4);
    IntStream.range(0, 20).forEach(i -> job(20_000, 4, 500, Code.FAILS));
    finish(job(20_000, 1, 500, Code.GOOD));
    for (int bad = 0; bad < 2; bad++) {
      cluster.gpus[bad] = Hardware.FAULTS_EVERY_TASK;
      finish(job(0, 300, 500, Code.GOOD));
      assertThat(cluster.quarantinedGpus).contains(bad);
      assertThat(cluster.lostOn[bad]).isEqualTo(4);
    }
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void aGpuThatComesBackIsNotJudgedAgainForWhatItDid(int seed) {
    with(seed, 2);
    cluster.gpus[0] = Hardware.FAILS_EVERY_TASK;
    finish(job(0, 40, 500, Code.GOOD));
    assertThat(cluster.quarantined).hasSize(1);
    cluster.gpus[0] = Hardware.GOOD;
    finish(job(5 * MINUTE, 2, 500, Code.FAILS_ONCE));
    cluster.pass(0);
    assertThat(cluster.quarantined).hasSize(1);
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void anApplicationWhoseLastTaskIsTheProofLeavesItsQuarantine(int seed) {
    with(seed, 2);
    cluster.gpus[0] = Hardware.FAULTS_EVERY_TASK;
    ModelJob job = cluster.addJob(0).addStage(3, task -> task.length = MINUTE);
    finish(job);
    assertThat(cluster.quarantinedGpus).containsExactly(0);
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void anOperatorsQuarantineFailsAJobThatHasNoOtherGpu(int seed) {
    with(seed, 1, "incidentDir", "/unused");
    Quarantine word = Quarantine.of(Quarantine.QUARANTINE, "host", null, "repairs");
    word.stamp("operator", Duration.ofDays(7));
    cluster.hear(Collections.singletonList(word));
    ModelJob job = job(0, 4, 500, Code.GOOD);
    cluster.run(() -> false);
    assertThat(job.ending).contains("no usable GPU", "repairs");
    assertThat(cluster.now).isGreaterThan(cluster.settings.waitForGpu);
  }
}
