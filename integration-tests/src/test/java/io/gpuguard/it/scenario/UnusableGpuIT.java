package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.SimulatedCuda.Control;
import io.gpuguard.simulated.SimulatedNvml;
import io.gpuguard.simulated.SimulatedNvml.State;
import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Every task fails on GPU 0, and no context dies. The plugin has no rule for any of these. */
class UnusableGpuIT {
  enum Cause {
    ANOTHER_PROCESS_HOLDS_ITS_MEMORY("16,384 of its 16,384 MiB"),
    NVML_NO_LONGER_LISTS_IT("Spark assigned is missing"),
    ITS_CONTAINER_LOSES_IT_IN_MID_JOB("it answers 999"),
    CUDA_CANNOT_START("CUDA_ERROR_SYSTEM_NOT_READY (802)"),
    AN_OLD_ECC_ERROR_AWAITS_REPAIR("pending repair"),
    A_CHILD_PROCESS_FAILS_BESIDE_EXCLUDE_ON_FAILURE("0 of its 16,384 MiB");

    final String reason;

    Cause(String reason) {
      this.reason = reason;
    }
  }

  @ParameterizedTest
  @EnumSource
  void theJobFinishesAndComparisonFindsTheGpuOut(Cause cause) throws Exception {
    try (Cluster cluster = Cluster.withGpus(2, 1).withNvml()) {
      cluster.nvml.set(
          0, State.MEMORY_USED, cause == Cause.ANOTHER_PROCESS_HOLDS_ITS_MEMORY ? 16L << 30 : 0);
      cluster.nvml.set(0, State.ABSENT, cause == Cause.NVML_NO_LONGER_LISTS_IT ? 4 : 0);
      cluster.nvml.set(0, State.ECC, 4);
      cluster.nvml.set(
          0, State.REMAP_PENDING, cause == Cause.AN_OLD_ECC_ERROR_AWAITS_REPAIR ? 1 : 0);
      cluster
          .set("spark.excludeOnFailure.enabled", cause.name().endsWith("ON_FAILURE"))
          .set("spark.excludeOnFailure.stage.maxFailedTasksPerExecutor", 100)
          .set("spark.excludeOnFailure.task.maxTaskAttemptsPerNode", 3)
          .start()
          .awaitExecutors(2);
      cluster.run(8, i -> {});
      assertThat(cluster.seen.incidents).as("a sign with no failed task").isEmpty();

      cluster.run(8, i -> failOnTheFirstGpu(cause));
      Cluster.await().until(() -> !cluster.seen.quarantines.isEmpty());
      assertThat(cluster.seen.removals).isEmpty();
      JsonNode quarantine = cluster.seen.quarantines.get(0);
      assertThat(quarantine.at("/gpu/address").asText()).isEqualTo("0");
      assertThat(quarantine.get("reason").asText()).contains(cause.reason);
      assertThat(
              Duration.between(
                  Instant.parse(quarantine.get("time").asText()),
                  Instant.parse(quarantine.get("until").asText())))
          .hasMinutes(1);
    }
  }

  private static void failOnTheFirstGpu(Cause cause) throws Exception {
    if (Faults.myGpu() != 0) {
      // Long enough for all of Spark's attempts to land on the other GPU.
      Faults.workFor(400);
      return;
    } else if (cause == Cause.ITS_CONTAINER_LOSES_IT_IN_MID_JOB) {
      SimulatedNvml.ofThisProcess().set(0, State.UNKNOWN_ERROR, 1);
    } else if (cause == Cause.CUDA_CANNOT_START) {
      Control.FAIL_INIT.apply(802);
      SimulatedCuda.open(0);
    }
    throw new IOException("the work failed");
  }

  @Test
  void anOrdinaryBugFailsAsEverAndLeavesBothExecutorsAtWork() throws Exception {
    try (Cluster cluster = Cluster.withGpus(2, 1).start()) {
      cluster.awaitExecutors(2);
      assertThatThrownBy(
              () ->
                  cluster.run(
                      1,
                      i -> {
                        throw new IOException("a bug");
                      }))
          .hasMessageContaining("failed 4 times");
      Marks marks = cluster.marks();
      cluster.run(
          2,
          i -> {
            marks.set("on " + Faults.myGpu());
            marks.await("on " + (1 - Faults.myGpu()));
          });
      assertThat(cluster.seen.removals).isEmpty();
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
