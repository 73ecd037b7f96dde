package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.SimulatedCuda.Control;
import io.gpuguard.simulated.SimulatedNvml;
import io.gpuguard.simulated.SimulatedNvml.State;
import java.io.IOException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Nothing starts on GPU 0, so there is no context to probe. */
class UnusableGpuIT {
  enum Sign {
    NVML_CANNOT_START("it answers 18"),
    NVML_ANSWERS_999("it answers 999"),
    NVML_ANSWERS_999_FROM_MID_JOB("it answers 999"),
    CUDA_CANNOT_START("CUDA_ERROR_SYSTEM_NOT_READY (802)"),
    OLD_ECC_ERROR_AND_PENDING_REPAIR("pending repair"),
    /** Enough by itself, and not worth waiting for the next poll. */
    NEW_ECC_ERROR("rose by 1");

    final String reason;

    Sign(String reason) {
      this.reason = reason;
    }
  }

  @ParameterizedTest
  @EnumSource
  void theJobFinishesAndTheGpuIsQuarantined(Sign sign) throws Exception {
    try (Cluster cluster = Cluster.withGpus(2, 1).withNvml()) {
      cluster.nvml.set(0, State.INIT_ERROR, sign == Sign.NVML_CANNOT_START ? 18 : 0);
      cluster.nvml.set(0, State.UNKNOWN_ERROR, sign == Sign.NVML_ANSWERS_999 ? 1 : 0);
      cluster.nvml.set(0, State.ECC, 4);
      cluster.nvml.set(
          0, State.REMAP_PENDING, sign == Sign.OLD_ECC_ERROR_AND_PENDING_REPAIR ? 1 : 0);
      cluster.start().awaitExecutors(2);
      cluster.run(4, i -> {});
      assertThat(cluster.seen.incidents).as("a sign with no failed task").isEmpty();

      cluster.run(8, i -> useGpuUnlessItIsTheFirst(sign));
      Cluster.await().until(() -> !cluster.seen.quarantines.isEmpty());
      assertThat(cluster.seen.charged).hasValue(1);
      assertThat(cluster.seen.removals).isEmpty();
      assertThat(cluster.seen.quarantines).hasSize(1);
      assertThat(cluster.seen.quarantines.get(0).at("/gpu/address").asText()).isEqualTo("0");
      assertThat(cluster.seen.quarantines.get(0).get("reason").asText()).contains(sign.reason);
    }
  }

  private static void useGpuUnlessItIsTheFirst(Sign sign) throws IOException {
    if (Faults.myGpu() != 0) {
      Faults.useGpu();
      return;
    } else if (sign == Sign.NVML_ANSWERS_999_FROM_MID_JOB) {
      SimulatedNvml.ofThisProcess().set(0, State.UNKNOWN_ERROR, 1);
    } else if (sign == Sign.NEW_ECC_ERROR) {
      SimulatedNvml.ofThisProcess().set(0, State.ECC, 5);
    } else if (sign == Sign.CUDA_CANNOT_START) {
      Control.FAIL_INIT.apply(802);
      SimulatedCuda.open(0);
    }
    throw new IOException("no CUDA-capable device is available");
  }

  /** There is no NVML either, which is no sign. */
  @Test
  void excludeOnFailureCuresAGpuThatGivesNoSignWhileThePluginHalts() throws Exception {
    try (Cluster cluster =
        Cluster.withGpus(3, 1).set("spark.excludeOnFailure.enabled", true).start()) {
      cluster.awaitExecutors(3);
      Marks marks = cluster.marks();
      cluster.run(
          8,
          i -> {
            if (Faults.myGpu() == 0) {
              marks.set("failed on 0");
              throw new IOException("no CUDA-capable device is available");
            }
            marks.await("failed on 0");
            if (marks.set("fault")) {
              Faults.killAndFail();
            }
          });
      assertThat(cluster.seen.incidents).singleElement().matches(i -> i.get("halted").asBoolean());
      assertThat(cluster.seen.quarantines).isEmpty();
    }
  }

  @Test
  void anExecutorWithTwoGpusOfAnotherResourceNameIsParkedForEitherAndLetsGoOfNvml()
      throws Exception {
    try (Cluster cluster = Cluster.withGpus(2, 1, "accelerator").withNvml()) {
      cluster
          .set("spark.executor.resource.accelerator.amount", 2)
          .set("spark.rapids.gpu.resourceName", "accelerator")
          .start()
          .awaitExecutors(1);
      assertThat(cluster.nvml.reset(1)).isFalse();
      cluster.nvml.raiseXid(1, 79);
      Cluster.await().until(() -> cluster.metric("executors.parked") == 1 && cluster.nvml.reset(1));
      assertThat(cluster.seen.quarantines.get(0).at("/gpu/uuid").asText())
          .isEqualTo(SimulatedCuda.uuid(1));
    }
  }
}
