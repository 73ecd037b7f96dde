package io.gpuguard.policy;

import static io.gpuguard.policy.Rig.hardware;
import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.record.Blame;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Samples;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class QuarantineTest {
  private static final long HOUR = 3_600_000;
  private final Rig rig = new Rig();

  @BeforeEach
  void oneJob() {
    rig.job(0, 10);
  }

  @Test
  void evidenceParksEveryExecutorOnThatGpuAndClearsThePartition() {
    String sharer = rig.launch(0);
    rig.launch("host-0", Gpu.of("GPU-other", null, null, "1"), null);
    for (int i = 0; i < 3; i++) {
      rig.now += 60_000;
      rig.fault(0, 10, 7);
    }
    rig.report(hardware(rig.incident(0, 10, 7)));
    assertThat(rig.parked).contains(sharer, rig.launch(0)).doesNotContain("e1");
    rig.fault(1, 10, 7);
    assertThat(rig.quarantined).containsExactly("host-0 EVIDENCE");
    assertThat(rig.cancelledStages).isEmpty();
  }

  @Test
  void evidenceLastsUntilAnOperatorReleasesIt() {
    rig.launch(1);
    String first = rig.launch("host-0", Samples.gpu(0), "sick");
    rig.pass(1000 * HOUR);
    assertThat(rig.parked).containsExactly(first);
    assertThat(rig.announced.get(0).lastsUntilReleased()).isTrue();

    rig.leave(first);
    rig.pass(1000 * HOUR);
    String next = rig.launch(0);
    assertThat(rig.parked).containsExactly(next);

    rig.releaseAll();
    assertThat(rig.released).containsExactly(next);
  }

  @Test
  void aGpuThatHasLongBeenFlakyIsFoundOnceThereIsAnotherToCompareWith() {
    rig.stages.add(Rig.stage(10, 0, 0, 1, 1));
    int partition = 0;
    String good = null;
    for (int fault = 0; fault < 340 && rig.quarantined.isEmpty(); fault++) {
      good = fault == 300 ? rig.launch(1) : good;
      rig.fault(0, 10, partition);
      String flaky = rig.launch(0);
      for (int task = 0; task < 20; task++) {
        rig.succeed(good != null && task % 2 == 0 ? good : flaky, 10, partition++);
      }
      rig.leave(flaky);
      rig.pass(HOUR / 12);
    }
    assertThat(good).as("the only GPU was not quarantined").isNotNull();
    assertThat(rig.quarantined).containsExactly("host-0 COMPARISON " + HOUR);
  }

  @Test
  void aComparisonExpiresAndDoublesOnARelapseWithinADay() {
    String good = rig.launch(1);
    for (long later : new long[] {HOUR, 27 * HOUR, 0}) {
      rig.job(0, 10);
      faultsThatPassOn(good, 0, 4);
      rig.pass(later);
    }
    assertThat(rig.quarantined)
        .containsExactly(
            "host-0 COMPARISON " + HOUR,
            "host-0 COMPARISON " + 2 * HOUR,
            "host-0 COMPARISON " + HOUR);
  }

  @Test
  void executorsThatShareAGpuAndDieTogetherCountOnce() {
    String good = rig.launch(1);
    Incident[] together = {rig.incident(0, 10, 0), rig.incident(0, 10, 1), rig.incident(0, 10, 2)};
    List<String> sameFaults = new ArrayList<>();
    for (Incident incident : together) {
      sameFaults.add(rig.report(incident));
      rig.succeed(good, 10, incident.tasks.get(0).partition);
    }
    assertThat(sameFaults).containsExactly(null, together[0].id, together[0].id);
    assertThat(rig.report(rig.incident(0, 10, 3))).isNull();
    assertThat(rig.quarantined).isEmpty();
  }

  @Test
  void aBadGpuThatHasANewNameInEachPodMeetsTheBackstop() {
    Rig pods = new Rig("spark.master", "k8s://");
    pods.job(0, 10);
    for (int pod = 0; pod < 16; pod++) {
      assertThat(pods.cancelledJobs).isEmpty();
      Incident incident = hardware(pods.incident(-1, 10, pod));
      incident.host = "pod-" + pod;
      incident.gpu = Gpu.of(null, null, null, "0");
      pods.report(incident);
    }
    assertThat(pods.cancelledJobs.get(0)).contains("undid its work 16 times");
  }

  private void faultsThatPassOn(String executor, int gpu, int count) {
    for (int i = 0; i < count; i++) {
      int partition = (int) rig.now;
      rig.fault(gpu, 10, partition);
      rig.succeed(executor, 10, partition);
    }
  }

  @ParameterizedTest
  @CsvSource({"3500000, 1", "3600000, 0"})
  void comparisonWeighsTheFaultsOfTheLastTimeOut(long later, int quarantines) {
    String good = rig.launch(1);
    rig.stages.add(Rig.stage(10, 0, 0, 1, 1));
    faultsThatPassOn(good, 0, 3);
    rig.launch(0);
    rig.pass(later);
    assertThat(rig.quarantined).isEmpty();
    faultsThatPassOn(good, 0, 1);
    assertThat(rig.quarantined)
        .hasSize(quarantines)
        .allMatch(("host-0 COMPARISON " + HOUR)::equals);
  }

  @Test
  void aGpuIsPausedUntilItsWorkHasPassedAndComesBackIfThatNeverDoes() {
    rig.launch(1);
    IntStream.range(0, 4).forEach(partition -> rig.fault(0, 10, partition));
    String next = rig.launch(0);
    assertThat(rig.paused).containsExactly(next);
    rig.policy.jobEnded(0, rig.now);
    rig.pass(1);
    assertThat(rig.paused).isEmpty();
    assertThat(rig.quarantined).isEmpty();
  }

  @Test
  void comparisonTakesAtMostHalfOfTheGpus() {
    String good = rig.launch(4);
    IntStream.range(0, 4).forEach(rig::launch);
    IntStream.range(0, 4).forEach(gpu -> faultsThatPassOn(good, gpu, 4));
    assertThat(rig.quarantined).hasSize(2);
  }

  @Test
  void comparisonGivesWayWhenTheOtherGpuHasGone() {
    String good = rig.launch(1);
    faultsThatPassOn(good, 0, 4);
    String only = rig.launch(0);
    rig.leave(good);
    rig.stages.add(Rig.stage(10, 0, 0, 1, 0));
    rig.pass(0);
    rig.pass(rig.settings.waitForGpu);
    assertThat(rig.released).containsExactly(only);
    assertThat(rig.warnings).singleElement().asString().contains("using these again", "GPU-0");
    assertThat(rig.cancelledJobs).isEmpty();
  }

  @ParameterizedTest
  @CsvSource({"true, 1", "false, 0"})
  void failedStartsCountOnlyOnceATaskHasSucceededElsewhere(boolean anyWorks, int quarantines) {
    String other = rig.launch(1);
    for (int i = 0; i < 4; i++) {
      Incident unused = rig.incident(0);
      unused.ranTasks = false;
      unused.blame.target = Blame.Target.HOST;
      rig.report(unused);
    }
    assertThat(rig.duties.get(rig.launch(0))).isEqualTo(ExecutorStatus.Duty.WAIT);
    if (anyWorks) {
      rig.succeed(other, 10, 0);
    }
    assertThat(rig.announced).hasSize(quarantines);
  }

  @Test
  void whereATryCostsNoExecutorItComesAfterAMinuteAndThenAfterTwiceAsLong() {
    String bad = rig.launch(0);
    String good = rig.launch(1);
    rig.stages.add(Rig.stage(10, 0, 0, 1, 1));
    for (long term = 60_000; term < HOUR; term *= 2) {
      failuresThatPassOn(good, bad, 0);
      assertThat(rig.quarantined).last().isEqualTo("host-0 COMPARISON " + term);
      assertThat(rig.parked).containsExactly(bad);
      rig.pass(term);
      assertThat(rig.takesTasks(bad)).isTrue();
    }
    assertThat(rig.announced.get(0).reason).contains("Its memory is full.");
    assertThat(rig.released).isEmpty();
    failuresThatPassOn(good, bad, 0);
    rig.pass(HOUR);
    assertThat(rig.released).containsExactly(bad);
  }

  @Test
  void tasksThatFailTogetherCountOnce() {
    failuresThatPassOn(rig.launch(1), rig.launch(0), 5000);
    assertThat(rig.quarantined).isEmpty();
  }

  private void failuresThatPassOn(String good, String bad, long ranMillis) {
    for (int partition = 0; partition < 4; partition++) {
      rig.fail(bad, 10, partition, ranMillis);
      rig.succeed(good, 10, partition);
    }
    rig.pass(0);
  }

  @Test
  void aReleasedExecutorFirstFinishesItsTasks() {
    String sharer = rig.launch(0);
    rig.atWork.add(sharer);
    rig.report(hardware(rig.incident(0)));
    rig.releaseAll();
    assertThat(rig.parked).containsExactly(sharer);
    rig.atWork.clear();
    rig.pass(1);
    assertThat(rig.released).containsExactly(sharer);
  }

  @Test
  void aGpuThatWasGivenTheJobThatFaultsIsComparedOnLikeWork() {
    rig.job(1, 11);
    String other = rig.launch(1);
    IntStream.range(0, 100_000).forEach(partition -> rig.succeed(other, 11, partition));
    for (int fault = 0; fault < 6; fault++) {
      Incident incident = rig.incident(0, 10, fault);
      IntStream.range(100, 110)
          .forEach(partition -> rig.succeed(incident.executorId, 10, partition));
      rig.report(incident);
      rig.succeed(other, 10, fault);
      rig.pass(60_000);
    }
    assertThat(rig.quarantined).isEmpty();
  }

  @Test
  void workThatOnlyEverPassedOnTheSameGpuProvesNothing() {
    String other = rig.launch(1);
    IntStream.range(100, 10_000).forEach(partition -> rig.succeed(other, 10, partition));
    for (int fault = 0; fault < 6; fault++) {
      rig.fault(0, 10, fault);
      String replacement = rig.launch(0);
      rig.succeed(replacement, 10, fault);
      rig.leave(replacement);
      rig.pass(20_000);
    }
    assertThat(rig.quarantined).isEmpty();
  }
}
