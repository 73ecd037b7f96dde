package io.gpuguard.policy;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.protocol.Suspect;
import io.gpuguard.record.Incident;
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

  private static void times(int count, Runnable fault) {
    IntStream.range(0, count).forEach(i -> fault.run());
  }

  private Suspect suspect(int stage, int partition) {
    return rig.policy.suspect(stage, partition);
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
    assertThat(suspect(10, 7)).isSameAs(Suspect.NONE);
    faultAfter(100, 100);
    assertThat(suspect(10, 7).window).isEqualTo(2600);
    rig.pass(600_000);
    rig.succeed("any", 10, 7);
    assertThat(suspect(10, 7)).isSameAs(Suspect.NONE);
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
    assertThat(suspect(11, 0)).isSameAs(Suspect.NONE);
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
    assertThat(suspect(10, 7)).isSameAs(Suspect.NONE);
    rig.fault(0, 10, 7, 11, 0);
    assertThat(rig.cancelledStages.get(10))
        .contains("stage 10, partition 7. The culprit is unproven");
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
  void countsEndWithTheLastJobThatUsesTheStage() {
    rig.job(2, 10);
    times(3, () -> rig.fault(0, 10, 7, 11, 0));
    rig.policy.jobEnded(0, rig.now);
    rig.policy.jobEnded(1, rig.now);
    assertThat(suspect(11, 0)).isSameAs(Suspect.NONE);
    rig.fault(0, 10, 7);
    assertThat(rig.cancelledStages).containsOnlyKeys(10);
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

  @Test
  void suspectsThatCannotBeHadAloneAreLeftToTheBackstopWhichEndsOneJob() {
    times(16, () -> rig.fault(0, 10, 7, 11, 0));
    assertThat(rig.cancelledStages).isEmpty();
    assertThat(rig.cancelledJobs).hasSize(1);
  }

  @Test
  void aPartitionThatFaultedAloneOnOneGpuOnlyIsFirstTriedOnAnother() {
    with();
    rig.launch(1);
    times(2, () -> rig.fault(1, 11, 0, 10, 7));
    times(2, () -> rig.fault(0, 10, 7));
    assertThat(rig.cancelledStages).isEmpty();
    String replacement = rig.launch(0);
    assertThat(rig.mayRun(replacement, 10, 7)).isFalse();
    rig.fault(1, 10, 7);
    assertThat(rig.cancelledStages).containsOnlyKeys(10);
  }

  @Test
  void strikesCarryAcrossTheRunsOfABarrierJob() {
    for (int run = 0; run < 4; run++) {
      assertThat(rig.cancelledStages).isEmpty();
      rig.job(0, 20 + run);
      rig.policy.stageRunsAgain(20, 20 + run);
      rig.stages.add(Rig.stage(20 + run, 0, 0, 2, 2));
      Incident incident = rig.incident(0, 20 + run, 1);
      incident.halted = false;
      incident.pythonWorker = new Incident.Worker();
      rig.report(incident);
    }
    assertThat(rig.cancelledStages).containsOnlyKeys(23);
  }
}
