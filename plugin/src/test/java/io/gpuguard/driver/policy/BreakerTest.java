package io.gpuguard.driver.policy;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.incident.Incident;
import io.gpuguard.protocol.Suspect;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class BreakerTest {
  private Rig rig;

  @BeforeEach
  void isolating() {
    with("quarantine.enabled", false);
  }

  private void with(Object... settings) {
    rig = new Rig(settings);
    rig.job(0, 10);
    rig.job(1, 11);
  }

  private void withoutIsolation() {
    with("quarantine.enabled", false, "isolation.maxWait", 0);
  }

  private static void times(int count, Runnable fault) {
    IntStream.range(0, count).forEach(i -> fault.run());
  }

  private Suspect suspect(int stage, int partition) {
    return rig.policy.suspect(new Partition(stage, partition));
  }

  /** Two partitions, of stages 10 and 11, that have run for so long. */
  private void faultAfter(long first, long second) {
    Incident incident = rig.incident(0, 10, 7, 11, 0);
    incident.tasks.get(0).ranMillis = first;
    incident.tasks.get(1).ranMillis = second;
    rig.report(incident);
  }

  @Test
  void theSecondStrikeMakesASuspectAndOnlySuccessClearsIt() {
    faultAfter(300, 100);
    assertThat(suspect(10, 7)).isNull();
    faultAfter(100, 100);
    assertThat(suspect(10, 7).window).isEqualTo(2600);
    rig.pass(600_000);
    rig.succeed("any", 10, 7);
    assertThat(suspect(10, 7)).isNull();
    assertThat(suspect(11, 0).strikes).isEqualTo(2);
  }

  @Test
  void convictsAtTheLimitThePartitionThatFaultedAloneAndClearsTheReporter() {
    times(3, () -> rig.fault(0, 11, 0, 10, 7));
    assertThat(rig.cancelledStages).isEmpty();
    rig.fault(1, 10, 7);
    assertThat(rig.cancelledStages).containsOnlyKeys(10);
    assertThat(rig.cancelledStages.get(10))
        .contains(
            "stopped stage 10, partition 7, which faulted alone",
            "4 x CUDA_ERROR_ILLEGAL_ADDRESS",
            "host-0, host-1");
    assertThat(suspect(11, 0)).isNull();
  }

  /** The task before it may have left a kernel behind. */
  @Test
  void faultingAloneBeforeItWasASuspectIsNoProof() {
    times(2, () -> rig.fault(0, 10, 7));
    times(2, () -> rig.fault(0, 10, 7, 11, 0));
    assertThat(rig.cancelledStages).isEmpty();
  }

  @Test
  void aSuspectPastItsWindowGetsNoStrikeButALongerWindow() {
    times(2, () -> faultAfter(100, 100));
    faultAfter(2200, 2201);
    assertThat(suspect(10, 7).strikes).isEqualTo(3);
    assertThat(suspect(11, 0).strikes).isEqualTo(2);
    assertThat(suspect(11, 0).window).isEqualTo(6402);
  }

  @Test
  void suspectsThatCannotBeHadAloneTripItAtTwiceTheLimitUnproven() {
    times(7, () -> rig.fault(0, 10, 7, 11, 0, 10, 7));
    assertThat(rig.cancelledStages).isEmpty();
    rig.fault(0, 11, 0, 10, 7);
    assertThat(rig.cancelledStages).containsOnlyKeys(10);
    assertThat(rig.cancelledStages.get(10))
        .contains(
            "stopped stage 10. The culprit is unproven",
            "running in 8 GPU incident(s)",
            "Suspects: stage 10, partition 7; stage 11, partition 0");
  }

  @ParameterizedTest
  @CsvSource({
    "isolation.maxWait, 0, 4",
    "maxIncidentsPerPartition, 1, 1",
    "maxIncidentsPerPartition, 2, 2"
  })
  void withoutIsolationItTripsAtTheLimitAgainstTheReporter(String key, int value, int limit) {
    with("quarantine.enabled", false, key, value);
    times(limit - 1, () -> rig.fault(0, 10, 7, 11, 0));
    assertThat(rig.cancelledStages).isEmpty();
    assertThat(suspect(10, 7)).isNull();
    rig.fault(0, 10, 7, 11, 0);
    assertThat(rig.cancelledStages.get(10))
        .contains("unproven", "Suspects: stage 10, partition 7; stage 11, partition 0");
    times(limit - 1, () -> rig.fault(0, 11, 0));
    assertThat(rig.cancelledStages).containsOnlyKeys(10);
  }

  @Test
  void aTripLeavesTheCountsOfOtherIncidentsAlone() {
    times(3, () -> rig.fault(0, 11, 0));
    times(4, () -> rig.fault(0, 10, 7));
    assertThat(rig.cancelledStages).containsOnlyKeys(10);
    rig.fault(0, 11, 0);
    assertThat(rig.cancelledStages).containsOnlyKeys(10, 11);
  }

  @Test
  void aTieWithNoReporterGoesAgainstWhoeverReportedBefore() {
    withoutIsolation();
    times(3, () -> rig.fault(0, 10, 7, 11, 0));
    Incident silent = rig.incident(0, 11, 0, 10, 7);
    silent.tasks.get(0).reporter = false;
    rig.report(silent);
    assertThat(rig.cancelledStages).containsOnlyKeys(10);
  }

  @Test
  void aLongTaskBesideAnotherStagesErrorsGetsTwiceTheLimit() {
    withoutIsolation();
    for (int partition = 0; partition < 7; partition++) {
      rig.fault(0, 10, partition, 11, 0);
    }
    assertThat(rig.cancelledStages).isEmpty();
    rig.fault(0, 10, 7, 11, 0);
    assertThat(rig.cancelledStages).containsOnlyKeys(11);
  }

  @Test
  void countsEndWithTheLastJobThatUsesTheStage() {
    rig.job(2, 10);
    times(3, () -> rig.fault(0, 10, 7, 11, 0));
    rig.policy.jobEnded(0);
    rig.policy.jobEnded(1);
    assertThat(suspect(11, 0)).isNull();
    rig.fault(0, 10, 7);
    assertThat(rig.cancelledStages).containsOnlyKeys(10);
  }

  @Test
  void aPartitionThatFaultedAloneOnOneGpuOnlyIsFirstTriedOnAnother() {
    with();
    String good = rig.launch(1);
    times(2, () -> rig.fault(2, 11, 0, 10, 7));
    times(2, () -> rig.fault(0, 10, 7));
    assertThat(rig.cancelledStages).isEmpty();
    String onTrial = rig.launch(0);
    assertThat(rig.parked).containsExactly(onTrial);
    rig.succeed(good, 10, 7);
    rig.pass(1);
    assertThat(rig.released).containsExactly(onTrial);
  }

  @Test
  void incidentsThatHaltedNothingCountForNothing() {
    with("action", "log");
    times(
        30,
        () -> {
          Incident logged = rig.incident(0, 10, 7);
          logged.halted = false;
          rig.report(logged);
        });
    assertThat(rig.cancelledStages).isEmpty();
    assertThat(rig.cancelledJobs).isEmpty();
  }

  /** As under MPS, where one client's fault kills the others. */
  @Test
  void aloneOnAnExecutorIsNoProofWhileAnotherOnItsGpuDiesWithIt() {
    times(
        7,
        () -> {
          Incident culprit = rig.incident(0, 10, 7);
          rig.fault(0, 11, 0);
          rig.report(culprit);
        });
    assertThat(rig.cancelledStages).isEmpty();
    rig.fault(1, 10, 7);
    assertThat(rig.cancelledStages).containsOnlyKeys(10);
    assertThat(suspect(11, 0)).isNull();
  }
}
