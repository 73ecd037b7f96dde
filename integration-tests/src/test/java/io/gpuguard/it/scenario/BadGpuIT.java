package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Operator;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.it.remote.Saboteur;
import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.SimulatedNvml;
import io.gpuguard.simulated.SimulatedNvml.State;
import io.gpuguard.simulated.Workload;
import java.io.IOException;
import java.nio.file.Path;
import java.util.concurrent.Future;
import org.apache.commons.lang3.ArrayUtils;
import org.apache.spark.resource.ExecutorResourceRequests;
import org.apache.spark.resource.ResourceProfile;
import org.apache.spark.resource.ResourceProfileBuilder;
import org.apache.spark.resource.TaskResourceRequests;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The card or the code: one host, simulated GPUs, an executor on each. */
class BadGpuIT {
  private static Cluster gpus(int count, boolean dynamic) throws IOException {
    Cluster cluster = Cluster.withGpus(count, 1);
    return cluster
        .set("spark.dynamicAllocation.enabled", dynamic)
        .set("spark.dynamicAllocation.shuffleTracking.enabled", true);
  }

  private static void failWithEccErrors() {
    SimulatedNvml nvml = SimulatedNvml.ofThisProcess();
    Faults.useGpu();
    Workload.launchIllegalWrite();
    nvml.set(Faults.myGpu(), State.ECC, 3);
    Faults.useGpu();
  }

  /** With dynamic allocation only one executor is wanted, so the job needs its substitute. */
  @ParameterizedTest(name = "dynamic allocation: {0}")
  @ValueSource(booleans = {false, true})
  void oneBadGpuOfThreeWithNvmlEvidence(boolean dynamic) throws Exception {
    try (Cluster cluster = gpus(3, dynamic).withNvml()) {
      Marks marks = cluster.marks();
      cluster
          .set(Saboteur.BROKEN_PREFIX, marks.file("broken"))
          .set("spark.dynamicAllocation.maxExecutors", 1)
          .start();
      cluster.run(
          9,
          i -> {
            if (Faults.myGpu() == 0) {
              marks.set("broken0");
              failWithEccErrors();
            }
            marks.await("broken0");
          });
      Cluster.await().until(() -> cluster.metric("executors.parked") == 1);
      cluster.run(9, i -> Faults.useGpu());

      assertThat(cluster.assertOneCleanHalt().at("/blame/evidence").asText())
          .contains("ECC errors rose by 3");
      assertThat(cluster.seen.removals).hasSize(1);
      assertQuarantined(cluster, false);
    }
  }

  /** The good GPU is busy at first, so Spark would send the same partition back to the bad one. */
  @Test
  void aGpuThatFaultsEveryTaskWithNoSign() throws Exception {
    try (Cluster cluster = gpus(2, false).start()) {
      cluster.awaitExecutors(2);
      Marks marks = cluster.marks();
      Future<Long> job =
          cluster
              .numbers(6)
              .filter(
                  i -> {
                    if (Faults.myGpu() == 0) {
                      marks.set("fault " + i);
                      Faults.killAndFail();
                    }
                    // Each task outlasts two of the bad GPU's executors.
                    marks.await(marks.isSet("fault " + i) ? "fourth" : "paused");
                    return true;
                  })
              .countAsync();
      Cluster.await().until(() -> job.isDone() || cluster.log.text().contains("is paused"));
      marks.set("paused");
      Cluster.await().until(() -> job.isDone() || cluster.seen.incidents.size() == 4);
      marks.set("fourth");

      assertThat(job.get()).isEqualTo(6);
      Cluster.await().until(() -> !cluster.seen.quarantines.isEmpty());
      assertThat(cluster.seen.removals).hasSize(4);
      assertThat(cluster.seen.charged).hasValue(0);
      assertQuarantined(cluster, true);
    }
  }

  @Test
  @Tag("slow")
  void aJobThatNeedsANewerDriverFailsAndTheNextRuns() throws Exception {
    try (Cluster cluster = gpus(2, false).start()) {
      cluster.awaitExecutors(2);
      assertThatThrownBy(
              () ->
                  cluster.run(
                      1,
                      i -> {
                        throw Faults.cudf("CudaFatalException", "the driver is too old", 35);
                      }))
          .hasMessageContainingAll("stopped stage 0", "cudaErrorInsufficientDriver");
      cluster.run(4, i -> Faults.useGpu());
      assertThat(cluster.seen.quarantines).isEmpty();
    }
  }

  @Test
  void aStageWithItsOwnResourceProfileGetsASubstitute() throws Exception {
    try (Cluster cluster = gpus(2, true).withNvml()) {
      cluster.nvml.set(0, State.RECOVERY_ACTION, 1);
      ResourceProfile profile =
          new ResourceProfileBuilder()
              .require(
                  new ExecutorResourceRequests().cores(1).memory("512m").resource("gpu", 1, "", ""))
              .require(new TaskResourceRequests().resource("gpu", 1))
              .build();
      cluster.start();
      assertThat(cluster.numbers(1).map(i -> Faults.myGpu()).withResources(profile).collect())
          .containsExactly(1);
    }
  }

  private static void assertQuarantined(Cluster cluster, boolean onSuspicion) {
    assertThat(cluster.seen.quarantines).hasSize(1);
    JsonNode quarantine = cluster.seen.quarantines.get(0);
    assertThat(quarantine.at("/gpu/uuid").asText()).isEqualTo(SimulatedCuda.uuid(0));
    assertThat(quarantine.get("onSuspicion").asBoolean()).isEqualTo(onSuspicion);
    assertThat(cluster.metric("breakerTrips")).isZero();
  }

  @Test
  void oneBadPartitionOnGoodGpus() throws Exception {
    int count = 2;
    try (Cluster cluster = gpus(count, false).withNvml()) {
      for (int gpu = 0; gpu < count; gpu++) {
        cluster.nvml.set(gpu, State.ECC, 12);
      }
      cluster.start();
      assertThatThrownBy(
              () ->
                  cluster.run(
                      5,
                      i -> {
                        if (i == 3) {
                          SimulatedNvml.ofThisProcess().raiseXid(Faults.myGpu(), 31);
                          Faults.killAndFail();
                        }
                      }))
          .hasMessageContainingAll(
              "stopped stage 0, partition 3", "Card or code: the code", "on 2 GPUs");
      cluster.settle();
      assertThat(cluster.seen.incidents).hasSize(4);
      assertThat(cluster.seen.quarantines).isEmpty();
    }
  }

  @Test
  @Tag("slow")
  void allGpusBadUnderDynamicAllocation() throws Exception {
    try (Cluster cluster =
        gpus(2, true)
            .withNvml()
            .set("quarantine.waitForGpu", "8s")
            .set("spark.dynamicAllocation.initialExecutors", 2)
            .set("spark.dynamicAllocation.executorIdleTimeout", "3s")
            .start()) {
      assertThatThrownBy(() -> cluster.run(4, i -> failWithEccErrors()))
          .hasMessageContainingAll(
              "no usable GPU",
              SimulatedCuda.uuid(0),
              SimulatedCuda.uuid(1),
              "ECC errors rose by 3");
      cluster.settle();
      assertThat(cluster.seen.incidents).hasSize(2);
      assertThat(cluster.seen.added).as("no relaunch loop").hasSize(4);
    }
  }

  @Test
  @Tag("slow")
  void aGpuThatIsSickAtStartTakesTasksOnceItIsRepairedAndReleased(@TempDir Path shared)
      throws Exception {
    try (Cluster cluster =
        gpus(1, false).withNvml().set("quarantine.timeout", "1s").set("incidentDir", shared)) {
      cluster.nvml.set(0, State.RECOVERY_ACTION, 1);
      Marks marks = cluster.marks();
      Future<?> job = cluster.start().numbers(2).foreachAsync(i -> marks.set("ran"));
      Operator.release(shared, SimulatedCuda.uuid(0));
      Cluster.await().until(() -> cluster.seen.quarantines.size() == 2);
      assertThat(marks.isSet("ran")).isFalse();
      Cluster.await().until(() -> cluster.nvml.reset(0));
      Cluster.await()
          .until(
              () ->
                  ArrayUtils.isNotEmpty(
                      shared
                          .resolve("quarantines")
                          .toFile()
                          .list((folder, name) -> name.matches("app.*-q2-.*"))));
      Operator.release(shared, SimulatedCuda.uuid(0));
      job.get();
      cluster.awaitExit("0", 0);
      assertThat(cluster.seen.incidents).isEmpty();
      assertThat(cluster.metric("quarantinedGpus")).isZero();
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"HANG", "UNSUPPORTED"})
  void nvmlThatIsNoHelpIsNoHarm(State state) throws Exception {
    try (Cluster cluster = gpus(1, false).withNvml().set("probe.timeout", "1s")) {
      cluster.nvml.set(0, state, 1);
      cluster.start().runOnce(Faults::killAndFail);
      JsonNode incident = cluster.assertOneCleanHalt();
      assertThat(incident.at("/blame/target").asText()).isEqualTo("application");
      assertThat(incident.at("/gpu/uuid").asText()).isEqualTo(SimulatedCuda.uuid(0));
      assertThat(incident.at("/missing/health").isTextual()).isEqualTo(state == State.HANG);
      assertThat(cluster.seen.quarantines).isEmpty();
    }
  }

  /** As where only Python workers use the GPU. */
  @Test
  void nvmlEvidenceCountsWithNoContextInTheJvm() throws Exception {
    try (Cluster cluster = gpus(3, false).withNvml().start()) {
      cluster.awaitExecutors(3);
      cluster.nvml.raiseXid(0, 13);
      cluster.nvml.raiseXid(1, 48);
      cluster.nvml.raiseXid(2, 79);
      assertThat(cluster.assertOneCleanHalt().get("detectedBy").asText()).isEqualTo("nvml");
      Cluster.await().until(() -> cluster.metric("executors.parked") == 2);
      assertThat(cluster.numbers(12).map(i -> Faults.myGpu()).collect()).containsOnly(0);
      assertThat(cluster.seen.removals).hasSize(1);
    }
  }

  @Test
  void anXidWakesTheProbeAndExecutorsThatDieTogetherCountOnce() throws Exception {
    try (Cluster cluster =
        Cluster.withGpus(1, 2)
            .withoutDriverLog()
            .withNvml()
            .set("watchdog.interval", 0)
            .set("verifyResults", false)
            .start()) {
      Marks marks = cluster.marks();
      cluster.run(
          2,
          i -> {
            Faults.killContext();
            marks.set("dead " + i);
            marks.await("dead " + (1 - i));
          });
      assertThat(cluster.seen.incidents).isEmpty();
      cluster.nvml.raiseXid(0, 31);
      Cluster.await().until(() -> cluster.seen.incidents.size() == 2);
      assertThat(cluster.seen.lastIncident().get("sameFaultAs"))
          .isEqualTo(cluster.seen.incidents.get(0).get("id"));
      assertThat(cluster.seen.lastIncident().at("/health/xids")).hasToString("[31]");
    }
  }
}
