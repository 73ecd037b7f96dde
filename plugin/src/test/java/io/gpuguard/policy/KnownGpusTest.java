package io.gpuguard.policy;

import static io.gpuguard.policy.Rig.hardware;
import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Samples;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Each container may see its own GPU as number 0. */
class KnownGpusTest {
  private final Rig rig = new Rig();

  @Test
  void anAddressStandsForAUuidUntilItHasStoodForTwo() {
    Gpu onlyAddress = Gpu.of(null, null, null, "0");
    rig.report(hardware(rig.incident(0)));
    String same = rig.launch("host-0", onlyAddress, null);
    rig.launch("host-0", Gpu.of("GPU-other", null, null, "0"), null);
    rig.launch("host-0", onlyAddress, null);
    assertThat(rig.parked).containsExactly(same);
    assertThat(rig.policy.status(rig.live.get(same), rig.now)).isEqualTo(ExecutorStatus.Duty.WORK);
    assertThat(rig.released).containsExactly(same);
  }

  @ParameterizedTest
  @CsvSource({"true, 1", "false, 1", "true, 2", "false, 2"})
  void evidenceWithNoUuidNeverConvictsAGpuThatHasOne(boolean lostOneFirst, int healthy) {
    Gpu nameless = Gpu.of(null, null, null, "0");
    String lost = lostOneFirst ? rig.launch("host", nameless, "lost") : null;
    for (int gpu = 0; gpu < healthy; gpu++) {
      rig.launch("host", Samples.gpu(gpu), null);
    }
    lost = lostOneFirst ? lost : rig.launch("host", nameless, "lost");
    rig.pass(1);
    assertThat(rig.parked).containsExactly(lost);
    assertThat(rig.quarantined).hasSize(1);
  }

  @Test
  void aLostGpuThatCanNoLongerGiveItsUuidIsQuarantinedOnce() {
    rig.report(hardware(rig.incident(0)));
    String replacement = rig.launch("host-0", Gpu.of(null, null, null, "0"), "lost");
    assertThat(rig.parked).containsExactly(replacement);
    assertThat(rig.quarantined).hasSize(1);
  }

  @Test
  void anExecutorWithNoUuidYetIsTakenToBeOnTheGpuLastSeenThere() {
    KnownGpus gpus = new KnownGpus(false);
    assertThat(gpus.likely("host", Samples.gpu(0), 0))
        .isSameAs(gpus.likely("host", Gpu.of(null, null, null, "0"), 1));
  }
}
