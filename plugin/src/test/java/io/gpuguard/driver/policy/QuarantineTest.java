package io.gpuguard.driver.policy;

import static io.gpuguard.driver.policy.Rig.hardware;
import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.incident.Blame;
import io.gpuguard.incident.Detection;
import io.gpuguard.incident.Gpu;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Samples;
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

  private void threeFaultsThatSucceedOn(String executor, int gpu) {
    for (int partition = 0; partition < 3; partition++) {
      rig.fault(gpu, 10, 10 * gpu + partition);
      rig.succeed(executor, 10, 10 * gpu + partition);
    }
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
    assertThat(rig.quarantined).containsExactly("host-0 EVIDENCE " + HOUR);
    assertThat(rig.cancelledStages).isEmpty();
  }

  @Test
  void expiresAndDoublesOnARelapse() {
    rig.launch(1);
    String first = rig.launch("host-0", Samples.gpu(0), "sick");
    rig.pass(HOUR - 10);
    assertThat(rig.parked).containsExactly(first);
    rig.pass(10);
    assertThat(rig.released).containsExactly(first);
    rig.launch("host-0", Samples.gpu(0), "sick");
    rig.pass(2 * HOUR);
    rig.pass(25 * HOUR);
    rig.launch("host-0", Samples.gpu(0), "sick");
    assertThat(rig.quarantined)
        .containsExactly(
            "host-0 EVIDENCE " + HOUR, "host-0 EVIDENCE " + 2 * HOUR, "host-0 EVIDENCE " + HOUR);
  }

  @Test
  void suspicionNeedsThreeIncidentsWhoseWorkSucceededElsewhereWithinTheTimeout() {
    String good = rig.launch(1);
    rig.fault(0, 10, 50);
    rig.succeed(good, 10, 50);
    rig.pass(HOUR);
    rig.fault(0, 10, 51);
    String same = rig.launch(0);
    rig.succeed(same, 10, 51);
    rig.leave(same);
    rig.fault(0, 10, 1);
    rig.fault(0, 10, 2);
    rig.fault(0, 10, 3, 10, 4);
    for (int partition = 1; partition <= 3; partition++) {
      rig.succeed(good, 10, partition);
    }
    assertThat(rig.quarantined).isEmpty();
    rig.succeed(good, 10, 4);
    assertThat(rig.quarantined).containsExactly("host-0 SUSPICION " + HOUR);
  }

  @ParameterizedTest
  @CsvSource({"3500000, 1", "3600000, 0"})
  void suspicionOfAGpuThatStaysInUseLastsUntilTheTimeout(long later, int quarantines) {
    String good = rig.launch(1);
    rig.now += 10 * HOUR;
    for (int partition = 0; partition < 2; partition++) {
      rig.fault(0, 10, partition);
      rig.succeed(good, 10, partition);
    }
    rig.launch(0);
    rig.pass(later);
    rig.fault(0, 10, 2);
    rig.succeed(good, 10, 2);
    assertThat(rig.quarantined).hasSize(quarantines);
  }

  @Test
  void suspicionOutlivesTheJobsThatRaisedIt() {
    String good = rig.launch(1);
    for (int job = 1; job <= 3; job++) {
      rig.job(job, 10 + job);
      rig.fault(0, 10 + job, 0);
      rig.succeed(good, 10 + job, 0);
      rig.policy.jobEnded(job);
    }
    assertThat(rig.quarantined).containsExactly("host-0 SUSPICION " + HOUR);
  }

  @Test
  void aSharedFaultIsConfirmedOnlyByTheWorkOfEveryExecutorThatItKilled() {
    String good = rig.launch(1);
    rig.fault(0, 10, 0);
    rig.fault(0, 10, 1);
    Incident sharer = rig.incident(0, 10, 3);
    rig.fault(0, 10, 2);
    rig.report(sharer);
    for (int partition = 0; partition < 3; partition++) {
      rig.succeed(good, 10, partition);
    }
    assertThat(rig.quarantined).isEmpty();
    rig.succeed(good, 10, 3);
    assertThat(rig.quarantined).containsExactly("host-0 SUSPICION " + HOUR);
  }

  @Test
  void aGpuOnTrialComesBackUnannouncedWhenThePartitionFailsElsewhereToo() {
    rig.launch(1);
    for (int i = 0; i < 3; i++) {
      rig.fault(0, 10, 7);
    }
    String onTrial = rig.launch(0);
    assertThat(rig.parked).containsExactly(onTrial);
    rig.fault(1, 10, 7);
    assertThat(rig.cancelledStages).containsOnlyKeys(10);
    rig.policy.jobEnded(0);
    rig.pass(1);
    assertThat(rig.released).containsExactly(onTrial);
    assertThat(rig.quarantined).isEmpty();
  }

  @Test
  void suspicionTakesAtMostHalfOfTheGpus() {
    String good = rig.launch(4);
    for (int gpu = 0; gpu < 4; gpu++) {
      rig.launch(gpu);
    }
    for (int gpu = 0; gpu < 4; gpu++) {
      threeFaultsThatSucceedOn(good, gpu);
    }
    assertThat(rig.quarantined).hasSize(2);
  }

  @Test
  void suspicionGivesWayWhenItHoldsTheLastGpu() {
    threeFaultsThatSucceedOn(rig.launch(1), 0);
    String suspect = rig.launch(0);
    rig.report(hardware(rig.incident(1)));
    rig.pass(1);
    assertThat(rig.released).containsExactly(suspect);
  }

  @Test
  void aGpuThatKillsExecutorsBeforeAnyTaskIsSuspected() {
    rig.launch(1);
    for (int i = 0; i < 3; i++) {
      Incident unused = rig.incident(0);
      unused.ranTasks = false;
      unused.detectedBy = Detection.WATCHDOG;
      rig.report(unused);
    }
    assertThat(rig.quarantined).containsExactly("host-0 SUSPICION " + HOUR);
  }

  @Test
  void executorsThatShareAGpuAndDieTogetherCountOnce() {
    String good = rig.launch(1);
    Incident[] together = {rig.incident(0, 10, 0), rig.incident(0, 10, 1), rig.incident(0, 10, 2)};
    List<String> sameFaults = new ArrayList<>();
    for (Incident incident : together) {
      sameFaults.add(rig.report(incident).sameFaultAs);
      rig.succeed(good, 10, incident.tasks.get(0).partition);
    }
    assertThat(sameFaults).containsExactly(null, together[0].id, together[0].id);
    assertThat(rig.report(rig.incident(0, 10, 3)).sameFaultAs).isNull();
    assertThat(rig.quarantined).isEmpty();
  }

  @Test
  void aGpuThatStaysBusyIsPutOnTrialAndNeverQuarantined() {
    String good = rig.launch(1);
    for (int i = 0; i < 3; i++) {
      Incident busy = rig.incident(0, 10, i);
      busy.blame.bystander = true;
      rig.report(busy);
      rig.succeed(good, 10, i);
    }
    assertThat(rig.parked).containsExactly(rig.launch(0));
    assertThat(rig.quarantined).isEmpty();
  }

  @Test
  void tasksOfAJobThatHasEndedRaiseNoSuspicion() {
    rig.job(9, 99);
    rig.policy.jobEnded(9);
    rig.launch(1);
    for (int i = 0; i < 3; i++) {
      rig.fault(0, 99, i);
    }
    rig.launch(0);
    assertThat(rig.parked).isEmpty();
  }

  @Test
  void manyBadHostsWithNoUuidsDoNotCancelAHealthyJob() {
    for (int host = 0; host < 30; host++) {
      Incident incident = hardware(rig.incident(-1, 10, host));
      incident.host = "host-" + host;
      incident.gpu = Gpu.of(null, null, null, "0");
      rig.report(incident);
    }
    assertThat(rig.quarantined).hasSize(30);
    assertThat(rig.cancelledJobs).isEmpty();
  }

  @Test
  void aBadGpuThatHasANewNameInEachPodMeetsTheBackstop() {
    Rig pods = new Rig("spark.master", "k8s://");
    pods.job(0, 10);
    for (int pod = 0; pod < 20; pod++) {
      assertThat(pods.cancelledJobs).isEmpty();
      Incident incident = hardware(pods.incident(-1, 10, pod));
      incident.host = "pod-" + pod;
      incident.gpu = Gpu.of(null, null, null, "0");
      pods.report(incident);
    }
    assertThat(pods.cancelledJobs.get(0)).contains("after 20 GPU incidents");
  }

  @Test
  void aReleasedExecutorFirstFinishesItsTasks() {
    String good = rig.launch(1);
    String sharer = rig.launch(0);
    rig.atWork.add(sharer);
    for (int i = 0; i < 3; i++) {
      rig.fault(0, 10, 7);
    }
    assertThat(rig.parked).containsExactly(sharer);
    rig.succeed(sharer, 10, 7);
    rig.pass(1);
    assertThat(rig.released).isEmpty();
    rig.atWork.clear();
    rig.pass(1);
    assertThat(rig.released).containsExactly(sharer);
    assertThat(rig.live).containsOnlyKeys(good);
  }

  private void workerFault(String executor, int partition, Blame.Target target) {
    Incident incident = Samples.incident(executor, 0, 10, partition);
    incident.id += "-" + rig.now;
    incident.halted = false;
    incident.blame.target = target;
    incident.pythonWorker = new Incident.Worker();
    incident.pythonWorker.ended = true;
    rig.report(incident);
  }

  @Test
  void workersFaultsCountAgainstTheirGpuAndNoJob() {
    String good = rig.launch(1);
    String executor = rig.launch("host-0", Gpu.of(null, null, null, "0"), null);
    for (int partition = 0; partition < 3; partition++) {
      assertThat(rig.parked).isEmpty();
      workerFault(executor, partition, Blame.Target.APPLICATION);
    }
    assertThat(rig.parked).containsExactly(executor);
    IntStream.range(0, 3).forEach(partition -> rig.succeed(good, 10, partition));
    assertThat(rig.quarantined).containsExactly("host-0 SUSPICION " + HOUR);
    IntStream.range(0, 30).forEach(i -> workerFault(executor, 7, Blame.Target.HARDWARE));
    assertThat(rig.cancelledJobs).isEmpty();
    assertThat(rig.cancelledStages).isEmpty();
  }
}
