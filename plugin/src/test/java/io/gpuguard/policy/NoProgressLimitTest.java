package io.gpuguard.policy;

import static java.util.stream.Collectors.toList;
import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.protocol.Suspect;
import io.gpuguard.record.Detection;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Samples;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Incidents with no partition to blame, and cancellations that Spark doesn't act on. */
class NoProgressLimitTest {
  private final Rig rig = new Rig("quarantine.enabled", false);

  @BeforeEach
  void twoJobs() {
    rig.job(0, 10);
    rig.job(1, 11);
  }

  private static void times(int count, Runnable fault) {
    IntStream.range(0, count).forEach(i -> fault.run());
  }

  private void idleFaultAfter(int... stages) {
    Incident idle = rig.incident(0);
    for (int stage : stages) {
      rig.succeed(idle.executorId, stage, 0);
    }
    idle.ranTasks = stages.length > 0;
    rig.report(idle);
  }

  private void undeserialisableBesideAnotherJob() {
    Incident incident = Samples.throwing(rig.incident(0, 11, 0), "");
    incident.tasks.get(0).reporter = false;
    incident.unstartedStage = 10;
    rig.report(incident);
  }

  @Test
  void tripsAtFourTimesTheLimitForTheJobThatWasInvolved() {
    times(3, () -> idleFaultAfter(11, 10));
    times(
        7,
        () -> {
          Incident busy = rig.incident(0, 10, 7);
          busy.tasks.get(0).ranMillis = 0L;
          busy.blame.bystander = true;
          rig.report(busy);
        });
    times(5, this::undeserialisableBesideAnotherJob);
    assertThat(rig.cancelledJobs).isEmpty();
    undeserialisableBesideAnotherJob();
    assertThat(rig.cancelledJobs).containsOnlyKeys(0);
    assertThat(rig.cancelledJobs.get(0)).contains("undid its work 16 times");
    assertThat(rig.cancelledStages).isEmpty();
  }

  @Test
  void leftoverTasksCountAgainstNoOtherJob() {
    rig.policy.jobEnded(0, rig.now);
    times(25, () -> rig.fault(0, 10, (int) rig.now));
    times(25, () -> rig.fault(0, 11, 0, 10, 1));
    times(25, () -> idleFaultAfter(10));

    times(25, this::undeserialisableBesideAnotherJob);
    assertThat(rig.cancelledJobs).isEmpty();
    assertThat(rig.cancelledStages).isEmpty();
    assertThat(rig.policy.suspect(11, 0)).isSameAs(Suspect.NONE);
  }

  @Test
  void executorsThatDieUnusedEndOnlyJobsThatNoOtherExecutorServes() {
    rig.stages.add(Rig.stage(10, 0, 0, 1, 0));
    rig.stages.add(Rig.stage(11, 1, 1, 1, 0));
    rig.stages.add(Rig.stage(12, 2, 1, 1, 3));
    times(20, () -> idleFaultAfter());
    assertThat(rig.cancelledJobs).containsOnlyKeys(0);
  }

  @Test
  void aJobWhoseStartWasNeverAnnouncedIsBoundedToo() {
    rig.stages.add(Rig.stage(12, 2, 0, 1, 1));
    times(20, () -> idleFaultAfter(12));
    times(4, () -> rig.fault(0, 13, 0));
    assertThat(rig.cancelledJobs).containsOnlyKeys(2);
    assertThat(rig.cancelledStages).containsOnlyKeys(13);
  }

  @Test
  void aStageThatOutlivesItsCancellationIsAbortedUnlessAnotherJobNeedsIt() {
    rig.job(0, 12);
    rig.job(1, 12);
    rig.stages.add(Rig.stage(10, 0, 0, 1, 1));
    rig.stages.add(Rig.stage(12, 1, 0, 1, 1));
    times(4, () -> rig.fault(0, 10, 7));
    rig.pass(4000);
    assertThat(rig.aborted).isEmpty();
    rig.pass(1000);
    assertThat(rig.aborted).containsOnlyKeys(0).containsValue(rig.cancelledStages.get(10));
  }

  @Test
  void onlyAPartitionsFirstSuccessBeginsTheCountAgain() {
    times(15, () -> idleFaultAfter(11, 10));
    rig.succeed("any", 10, 1);
    times(15, () -> idleFaultAfter(11, 10));
    assertThat(rig.cancelledJobs).isEmpty();
    idleFaultAfter(11, 10);
    assertThat(rig.cancelledJobs).containsOnlyKeys(0);
  }

  @Test
  void aWaveOfHaltsCountsOnce() {
    List<Incident> wave =
        IntStream.range(0, 64).mapToObj(gpu -> rig.incident(gpu, 10, gpu)).collect(toList());
    wave.forEach(rig::report);
    assertThat(rig.cancelledJobs).isEmpty();
  }

  @Test
  void aJobIsNotForgottenWhereTheSchedulerCannotBeRead() {
    rig.readable = false;
    rig.pass(48 * 3_600_000);
    times(16, () -> idleFaultAfter(10));
    assertThat(rig.cancelledJobs).containsOnlyKeys(0);
  }

  @Test
  void aTaskThatWasSentAndNeverBeganCountsAgainstItsJob() {
    rig.stages.add(Rig.stage(10, 0, 0, 1, 1));
    rig.stages.add(Rig.stage(11, 1, 0, 1, 0));
    times(
        16,
        () -> {
          Incident unseen = rig.incident(0);
          unseen.ranTasks = false;
          rig.start(unseen.executorId, 10, 0);
          rig.report(unseen);
        });
    assertThat(rig.cancelledJobs).containsOnlyKeys(0);
  }

  private void failToStart(int gpu, String message) {
    Incident incident = Samples.throwing(rig.incident(gpu), message);
    incident.detectedBy = Detection.FAILED_START;
    incident.ranTasks = false;
    rig.report(incident);
  }

  @Test
  void identicalFailedStartsOnEveryGpuEndAJobAfterFourRounds() {
    times(3, () -> failToStart((int) (rig.now % 2), "no driver"));
    assertThat(rig.cancelledJobs).isEmpty();
    failToStart(0, "no driver");

    assertThat(rig.cancelledJobs.get(0))
        .contains("failed to start with the same error", "no driver");
  }

  @Test
  void failedStartsGetAllTheirRoundsWhileAnotherGpuHasHadNone() {
    rig.launch(1);
    times(15, () -> failToStart(0, "no driver"));
    assertThat(rig.cancelledJobs).isEmpty();
  }

  @Test
  void failedStartsThatDifferGetAllTheirRounds() {
    failToStart(0, "busy");
    times(14, () -> failToStart(0, "no driver"));
    assertThat(rig.cancelledJobs).isEmpty();
  }
}
