package io.gpuguard.policy;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.Samples;
import java.time.Duration;
import java.util.Arrays;
import java.util.Random;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** What one application takes from others, and what it tells them. */
class SharedRecordsTest {
  private final Rig rig = new Rig("quarantine.shared", true, "incidentDir", "/unused");

  private static Quarantine word(int gpu) {
    Quarantine word = Samples.record(Quarantine.QUARANTINE, "other-app", gpu, Duration.ofHours(1));
    word.onSuspicion = true;
    return word;
  }

  private void hear(int... gpus) {
    rig.hear(IntStream.of(gpus).mapToObj(SharedRecordsTest::word).collect(Collectors.toList()));
  }

  private boolean waits(String executor) {
    ExecutorStatus status = rig.live.get(executor);
    status.starting = true;
    return rig.policy.status(status, rig.now) == ExecutorStatus.Duty.WAIT;
  }

  @Test
  void theFirstExecutorWaitsToSeeWhetherItsGpuCanBeSpared() {
    hear(0);
    String bad = rig.launch(0);
    assertThat(waits(bad)).isTrue();
    String good = rig.launch(1);
    rig.pass(1);
    assertThat(rig.parked).containsExactly(bad);
    assertThat(waits(good)).isFalse();
    assertThat(rig.announced).as("it doesn't repeat what it heard").isEmpty();

    hear();
    assertThat(rig.released).containsExactly(bad);
  }

  @Test
  void theLastGpuIsUsedAfterAWaitAndSoIsAnyIfTheDirectoryIsSilent() {
    String unheardOf = rig.launch(0);
    String withoutGpu = rig.launch(-1);
    assertThat(waits(unheardOf)).isTrue();
    assertThat(waits(withoutGpu)).isFalse();
    rig.pass(GpuRulings.PATIENCE_MILLIS);
    assertThat(waits(unheardOf)).isFalse();
    hear(0);
    assertThat(rig.parked).isEmpty();
  }

  @Test
  void itNeverTakesMoreThanHalf() {
    Random random = new Random(12);
    for (int round = 0; round < 200; round++) {
      Rig cluster = new Rig("quarantine.shared", true, "incidentDir", "/unused");
      int gpus = 1 + random.nextInt(9);
      int accused = random.nextInt(gpus + 1);
      int heardAfter = random.nextInt(gpus);
      for (int gpu = 0; gpu < gpus; gpu++) {
        cluster.launch(gpu);
        if (gpu >= heardAfter) {
          cluster.hear(
              IntStream.range(0, accused)
                  .mapToObj(SharedRecordsTest::word)
                  .collect(Collectors.toList()));
        }
      }
      cluster.pass(1000);
      assertThat(cluster.parked).hasSize(Math.min(accused, gpus / 2));
    }
  }

  @Test
  void anExecutorsOtherGpusCountAsTaken() {
    hear(1);
    ExecutorStatus both = new ExecutorStatus();
    both.host = "host-0";
    both.gpus = Arrays.asList(Samples.gpu(0), Gpu.of("GPU-1", null, null, "1"));
    String executor = rig.launch(both);
    rig.launch(2);
    rig.pass(1);
    assertThat(rig.parked).isEmpty();
    rig.launch(3);
    rig.pass(1);
    assertThat(rig.parked).containsExactly(executor);
  }

  @Test
  void aJobThatNeedsTheGpuGetsItBackForGood() {
    Quarantine word = word(0);
    rig.hear(Arrays.asList(word));
    String bad = rig.launch(0);
    rig.launch(1);
    rig.pass(1);
    rig.job(1, 1);
    rig.stages.add(Rig.stage(1, 1, 0, 2, 0));
    rig.pass(1);
    rig.pass(rig.settings.waitForGpu);
    assertThat(rig.released).containsExactly(bad);
    assertThat(waits(rig.launch(0))).isFalse();
    rig.hear(Arrays.asList(word));
    assertThat(rig.parked).isEmpty();
    assertThat(rig.cancelledJobs).isEmpty();
  }

  @Test
  void aWordWithNoUuidTakesNoGpuThatHasOneButAWordOnItsHostDoes() {
    Quarantine word = word(0);
    word.gpu.uuid = null;
    rig.hear(Arrays.asList(word));
    String executor = rig.launch(0);
    rig.launch(1);
    assertThat(rig.parked).isEmpty();
    word.wholeHost = true;
    rig.hear(Arrays.asList(word));
    assertThat(rig.parked).containsExactly(executor);
  }

  @ParameterizedTest
  @CsvSource({"yarn, 1", "k8s://cluster, 0"})
  void aHostAndAnAddressNameAGpuExceptAmongPods(String master, int parked) {
    Rig cluster =
        new Rig("quarantine.shared", true, "incidentDir", "/unused", "spark.master", master);
    Quarantine word = word(0);
    word.gpu = Gpu.of(null, null, null, "0");
    cluster.hear(Arrays.asList(word));
    cluster.launch("host-0", word.gpu, null);
    cluster.launch(1);
    cluster.pass(1);
    assertThat(cluster.parked).hasSize(parked);
  }

  @Test
  void aTrialSaysOnceWhatItWouldHaveDone() {
    Rig trial = new Rig("action", "log");
    trial.launch("host-0", Samples.gpu(0), "It asks for a reset.");
    Incident incident = Rig.hardware(trial.incident(1));
    incident.halted = false;
    trial.report(incident);
    trial.pass(60_000);
    assertThat(trial.announced)
        .extracting(r -> r.kind + " " + r.host)
        .containsExactly("would_quarantine host-0", "would_quarantine host-1");
    assertThat(trial.parked).isEmpty();
    assertThat(trial.policy.quarantinedGpus()).isZero();
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void evidenceOrAnOperatorTakesEvenTheLastGpuAndTheJobFailsWithTheReason(boolean operator) {
    Quarantine firm = word(0);
    firm.onSuspicion = false;
    firm.byOperator = operator;
    firm.reason = "RMA 17";
    rig.hear(Arrays.asList(firm));
    String only = rig.launch(0);
    assertThat(rig.duties.get(only)).isEqualTo(ExecutorStatus.Duty.PARK);

    rig.stages.add(Rig.stage(1, 1, 0, 1, 0));
    rig.pass(0);
    rig.pass(rig.settings.waitForGpu - 1);
    assertThat(rig.cancelledJobs).isEmpty();
    rig.pass(1);

    assertThat(rig.parked).containsExactly(only);
    assertThat(rig.cancelledJobs.get(1))
        .contains("GPU-0", "RMA 17", operator ? "operator" : "other-app");
  }

  @Test
  void aFaultWhoseWorkSucceedsElsewhereIsNotWrittenForOthersToAddUp() {
    rig.job(2, 2);
    rig.fault(0, 2, 0);
    rig.succeed(rig.launch(1), 2, 0);
    assertThat(rig.announced).isEmpty();
  }
}
