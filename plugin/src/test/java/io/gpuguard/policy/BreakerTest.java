package io.gpuguard.policy;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.protocol.Suspect;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Samples;
import java.util.Arrays;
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

  @Test
  void aRankIsStoppedOnceItHasReportedThatManyFaults() {
    int[] reporters = {0, 1, 0, 1, 0, 0};
    for (int run = 0; run < reporters.length; run++) {
      assertThat(rig.cancelledStages).isEmpty();
      rig.job(0, 20 + run);
      rig.policy.stageRunsAgain(20, 20 + run);
      rig.stages.add(Rig.stage(20 + run, 0, 0, 2, 2));
      rig.fault(0, 20 + run, reporters[run], 20 + run, 1 - reporters[run]);
    }
    assertThat(rig.cancelledStages.get(25))
        .contains("Rank 0 reported the fault in 4 GPU incidents");
  }

  @Test
  void theErrorAnswersTheOwnersQuestionsInItsFirstLines() {
    for (int gpu = 0; gpu < 4; gpu++) {
      Incident incident = Samples.throwing(rig.incident(gpu % 2, 10, 7), "bad");
      incident.blame.advice = "Do this.";
      incident.jobsThatMayHaveSentWrongRows = gpu == 1 ? Arrays.asList(0) : null;
      rig.report(incident);
    }
    assertThat(Arrays.copyOf(rig.cancelledStages.get(10).split("\n  ", -1), 6))
        .satisfiesExactly(
            line -> assertThat(line).startsWith("spark-gpu-guard stopped stage 10, partition 7"),
            line ->
                assertThat(line)
                    .startsWith("Card or code: the code")
                    .endsWith("4 times, on 2 GPUs."),
            line -> assertThat(line).startsWith("Code: at Job.run(Job.java:1)"),
            line -> assertThat(line).startsWith("Data: partition 7 of stage 10."),
            line -> assertThat(line).startsWith("Output: incomplete").contains("may be WRONG"),
            line -> assertThat(line).isEqualTo("Next: Do this."));
  }

  @Test
  void tasksFaultOnlyInCompanyUntilOneFaultsAlone() {
    Incident next = rig.incident(0, 10, 2, 10, 3);
    times(2, () -> rig.fault(0, 10, 0, 10, 1));
    rig.succeed("any", 10, 0);
    assertThat(rig.policy.faultsOnlyInCompany(next)).isFalse();
    rig.succeed("any", 10, 1);
    assertThat(rig.policy.faultsOnlyInCompany(next)).isTrue();
    rig.fault(0, 10, 4);
    assertThat(rig.policy.faultsOnlyInCompany(next)).isFalse();
  }
}
