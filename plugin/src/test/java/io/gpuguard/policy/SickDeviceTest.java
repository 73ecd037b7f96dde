package io.gpuguard.policy;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Samples;
import java.util.Arrays;
import org.junit.jupiter.api.Test;

/** Word of a GPU that comes with no dead context. */
class SickDeviceTest {
  private static final long HOUR = 3_600_000;
  private final Rig rig = new Rig();

  private static ExecutorStatus on(int gpu) {
    ExecutorStatus status = new ExecutorStatus();
    status.host = "host-0";
    status.gpu = Gpu.of("GPU-" + gpu, null, null, "" + gpu);
    return status;
  }

  @Test
  void aHostThatNeedsARebootIsQuarantinedOnceAndWhole() {
    String quiet = rig.launch(on(7));
    for (int gpu = 0; gpu < 7; gpu++) {
      ExecutorStatus status = on(gpu);
      status.deviceEvidence = "reboot.";
      status.evidenceIsAgainstHost = true;
      rig.launch(status);
    }
    assertThat(rig.quarantined).containsExactly("all of host-0 EVIDENCE");
    assertThat(rig.parked).hasSize(8).contains(quiet);
    rig.stages.add(Rig.stage(10, 0, 0, 1, 0));
    rig.pass(0);
    rig.pass(300_000);
    assertThat(rig.cancelledJobs.get(0)).containsOnlyOnce("every GPU on host-0: reboot.");
    rig.releaseAll();
    assertThat(rig.released).hasSize(8);
  }

  @Test
  void aReplacementWithSeveralGpusIsParkedForAnyOfThem() {
    ExecutorStatus first = on(1);
    first.deviceEvidence = "Xid 48.";
    rig.leave(rig.launch(first));
    ExecutorStatus replacement = on(0);
    replacement.gpu = null;
    replacement.gpus = Arrays.asList(on(0).gpu, on(1).gpu, on(2).gpu);
    String parked = rig.launch(replacement);
    assertThat(rig.parked).containsExactly(parked);
    rig.stages.add(Rig.stage(10, 0, 0, 1, 0));
    rig.pass(0);
    rig.pass(300_000);
    assertThat(rig.cancelledJobs).containsOnlyKeys(0);
  }

  @Test
  void aMigInstanceIsOneGpuWhateverItsUuidsPrefix() {
    rig.launch("host", Gpu.of("GPU-5", null, null, null), "Xid 48.");
    String replacement = rig.launch("host", Gpu.of("MIG-5", null, null, null), null);
    assertThat(rig.parked).contains(replacement);
  }

  private String launchWithEcc(long errors) {
    ExecutorStatus status = on(0);
    status.eccAtStart = errors;
    return rig.launch(status);
  }

  private void crash(String executor) {
    Incident incident = Samples.incident(executor, 0, 10, 0);
    incident.halted = false;
    incident.exit = new Incident.Exit();
    rig.report(incident);
  }

  @Test
  void aRiseInEccErrorsConvictsOnlyBesideACrashHeardOfBeforeOrAfter() {
    crash(launchWithEcc(3));
    rig.leave(launchWithEcc(3));
    rig.pass(HOUR / 2);
    rig.leave(launchWithEcc(4));
    rig.pass(HOUR / 2);
    String crashed = launchWithEcc(4);
    rig.leave(crashed);
    launchWithEcc(6);
    assertThat(rig.quarantined).isEmpty();
    crash(crashed);
    assertThat(rig.quarantined).containsExactly("host-0 EVIDENCE");
  }
}
