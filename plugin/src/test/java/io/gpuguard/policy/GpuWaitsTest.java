package io.gpuguard.policy;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.record.Samples;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** A job fails for want of a GPU only when quarantine is the cause, and then always. */
class GpuWaitsTest {
  private static final long WAIT = 300_000;
  private final Rig rig = new Rig();

  private String sick(int gpu) {
    return rig.launch("host-" + gpu, Samples.gpu(gpu), "ECC " + gpu + ".");
  }

  private void waitFor(long millis) {
    rig.pass(0);
    rig.pass(millis);
  }

  @Test
  void eachJobWaitsItsTimeWhileAnotherProfileIsAtWork() {
    sick(0);
    sick(1);
    rig.profiles.put(rig.launch(-1), 1);
    rig.stages.add(Rig.stage(10, 0, 0, 1, 0));
    rig.stages.add(Rig.stage(11, 1, 1, 1, 1));
    waitFor(WAIT - 1);
    rig.stages.add(Rig.stage(12, 2, 0, 1, 0));
    assertThat(rig.cancelledJobs).isEmpty();
    waitFor(1);
    assertThat(rig.cancelledJobs).containsOnlyKeys(0);
    assertThat(rig.cancelledJobs.get(0))
        .contains("no usable GPU", "GPU-0 (simulated GPU) on host-0: ECC 0.", "host-1: ECC 1.");
  }

  @Test
  void oneQuarantinedGpuOfAHundredIsNotWhyAJobIsInTheQueue() {
    IntStream.range(1, 100).forEach(gpu -> rig.leave(rig.launch(gpu)));
    sick(0);
    rig.stages.add(Rig.stage(10, 0, 0, 1, 0));
    waitFor(3 * WAIT);
    assertThat(rig.cancelledJobs).isEmpty();
  }

  @Test
  void aGpuThatAParkedExecutorWasAssignedIsNoReasonToWaitForEver() {
    String executor = rig.launch("host", Samples.gpu(1), null);
    // Its worker has faulted on device 0 instead.
    rig.live.get(executor).gpu = Samples.gpu(0);
    rig.launch("host", Samples.gpu(0), "ECC 0.");
    rig.stages.add(Rig.stage(10, 0, 0, 1, 0));
    rig.pass(0);
    waitFor(WAIT);
    assertThat(rig.cancelledJobs).containsOnlyKeys(0);
  }

  @Test
  void timeInTheQueueDoesNotCountOnceQuarantineIsTheCause() {
    rig.leave(sick(0));
    rig.stages.add(Rig.stage(10, 0, 0, 1, 0));
    waitFor(3 * WAIT);
    sick(0);
    waitFor(WAIT - 1);
    assertThat(rig.cancelledJobs).isEmpty();
    waitFor(1);
    assertThat(rig.cancelledJobs).containsOnlyKeys(0);
  }

  @Test
  void norIsItWhyAJobWaitsBehindOthersOrForAnotherKindOfExecutor() {
    sick(0);
    rig.launch(1);
    rig.stages.add(Rig.stage(10, 0, 0, 1, 0));
    rig.stages.add(Rig.stage(11, 1, 1, 1, 0));
    waitFor(3 * WAIT);
    assertThat(rig.cancelledJobs).isEmpty();
  }

  @Test
  void aBarrierJobFailsOnlyIfTheWithheldGpusWouldHaveBeenEnough() {
    sick(0);
    rig.launch(1);
    rig.launch(2);
    rig.stages.add(Rig.stage(11, 1, 0, 4, 0));
    rig.stages.add(Rig.stage(12, 2, 0, 3, 0));
    rig.stages.add(Rig.stage(13, 3, 0, 2, 0));
    waitFor(WAIT);
    assertThat(rig.cancelledJobs).containsOnlyKeys(2);
  }

  @Test
  void soDoesOneThatSparkHasNotAccepted() {
    sick(0);
    rig.launch(1);
    rig.stages.add(Stage.unsubmitted(5, 2));
    rig.stages.add(Stage.unsubmitted(6, 3));
    waitFor(WAIT - 1);
    assertThat(rig.cancelledJobs).isEmpty();
    waitFor(1);

    assertThat(rig.cancelledJobs).containsOnlyKeys(5);
    assertThat(rig.cancelledJobs.get(5)).contains("GPU-0", "ECC 0.");
  }
}
