package io.gpuguard.policy;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.record.Quarantine;
import java.util.Collections;
import java.util.Set;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** A partition that has failed twice on one GPU is next tried on another. */
class RetryPlacementTest {
  private final Rig rig = new Rig();
  private final String bad = rig.launch(0);
  private final String good = rig.launch(1);

  @BeforeEach
  void twoJobs() {
    rig.job(0, 10);
    rig.job(1, 11);
  }

  private void failTwice(String executor, int partition) {
    rig.fail(executor, 10, partition, 0);
    rig.fail(executor, 10, partition, 0);
  }

  private Set<String> avoidedBy(int partition) {
    return rig.keptOff.getOrDefault(new Partition(10, partition), Collections.emptySet());
  }

  @Test
  void onlyThatPartitionWaitsAndOnlyUntilItHasSucceeded() {
    failTwice(bad, 7);
    assertThat(rig.keptOff).containsOnlyKeys(new Partition(10, 7));
    assertThat(rig.paused).isEmpty();
    String another = rig.launch(0);
    assertThat(rig.duties.get(another)).isEqualTo(ExecutorStatus.Duty.WORK);
    assertThat(avoidedBy(7)).containsExactlyInAnyOrder(bad, another);
    rig.succeed(good, 10, 7);
    rig.pass(1);
    assertThat(rig.keptOff).isEmpty();
    assertThat(rig.released).isEmpty();
    assertThat(rig.announced).isEmpty();
  }

  @Test
  void theWaitEndsOnceOtherWorkSucceedsOnThatGpu() {
    rig.fail(bad, 10, 7, 0);
    rig.succeed(bad, 11, 0);
    rig.fail(bad, 10, 7, 0);
    assertThat(rig.keptOff).isEmpty();
    rig.fail(bad, 10, 7, 0);
    assertThat(avoidedBy(7)).containsExactly(bad);
    rig.succeed(bad, 11, 1);
    rig.pass(1);
    assertThat(rig.keptOff).isEmpty();
  }

  @Test
  void aPartitionAlwaysKeepsOneGpuAndABarrierAllThatItNeeds() {
    failTwice(bad, 7);
    failTwice(good, 7);
    assertThat(avoidedBy(7)).hasSize(1);
    rig.policy.jobEnded(0, rig.now);
    assertThat(rig.keptOff).isEmpty();
    rig.stages.add(Rig.stage(11, 1, 0, 2, 0));
    rig.fail(bad, 11, 0, 0);
    rig.fail(bad, 11, 0, 0);
    rig.pass(1);
    assertThat(rig.keptOff).isEmpty();
    assertThat(rig.paused).isEmpty();
  }

  @Test
  void itOutlastsLongTasksOnTheOtherGpuButEndsByItself() {
    failTwice(bad, 7);
    rig.pass(rig.settings.waitForGpu);
    assertThat(rig.keptOff).isEmpty();
    rig.fail(bad, 10, 7, 0);
    rig.stages.add(Rig.stage(10, 0, 0, 1, 1));
    rig.pass(rig.settings.quarantineTimeout - 10);
    assertThat(avoidedBy(7)).containsExactly(bad);
    rig.pass(10);
    assertThat(rig.keptOff).isEmpty();
  }

  @Test
  void itStillHoldsTheMomentTheOtherAttemptIsLost() {
    rig.launch(2);
    failTwice(bad, 7);
    rig.start(good, 10, 7);
    rig.pass(1);
    rig.leave(good);
    assertThat(avoidedBy(7)).containsExactly(bad);
  }

  @Test
  void aTrialPausesNothing() {
    Rig trial = new Rig("action", "log");
    String first = trial.launch(0);
    String second = trial.launch(1);
    for (int partition = 0; partition < 2; partition++) {
      trial.fail(first, 10, partition, 0);
      trial.fail(first, 10, partition, 0);
      assertThat(trial.keptOff).isEmpty();
      trial.succeed(second, 10, partition);
    }
    trial.pass(1);
    assertThat(trial.parked).isEmpty();
    assertThat(trial.announced)
        .extracting(record -> record.kind)
        .containsExactly(Quarantine.WOULD_QUARANTINE);
  }
}
