package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Operator;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.SimulatedNvml.State;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.Future;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskContext;
import org.apache.spark.resource.ExecutorResourceRequests;
import org.apache.spark.resource.ResourceProfile;
import org.apache.spark.resource.ResourceProfileBuilder;
import org.apache.spark.resource.TaskResourceRequests;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import scala.collection.immutable.Map$;

/** What jobs and executors go through while a GPU is withheld. */
class WaitsIT {
  private static final int NEEDS_A_RESET = 1;
  private static final int NEEDS_DRAINING = 4;

  private static Cluster firstGpuSick(int gpus) throws IOException {
    Cluster cluster = Cluster.withGpus(gpus, 1).withNvml().set("quarantine.waitForGpu", "2s");
    cluster.nvml.set(0, State.RECOVERY_ACTION, NEEDS_A_RESET);
    return cluster;
  }

  @Test
  void aBarrierJobThatLacksOnlyAQuarantinedGpuFailsAndNamesIt(@TempDir Path shared)
      throws Exception {
    try (Cluster cluster =
        firstGpuSick(2)
            .set("incidentDir", shared)
            .set("quarantine.timeout", "1s")
            .set("spark.scheduler.barrier.maxConcurrentTasksCheck.interval", "1h")
            .start()) {
      Cluster.await().until(() -> cluster.metric("executors.parked") == 1);
      cluster.awaitExecutors(1);
      assertThatThrownBy(() -> cluster.barrier(2, Faults::useGpu).count())
          .hasMessageContainingAll("too few", SimulatedCuda.uuid(0), "asks for a GPU reset");
      assertThat(cluster.barrier(1, Faults::useGpu).count()).isOne();

      Operator.run(
          shared, "add", SimulatedCuda.uuid(1), "--host", "127.0.0.1", "--reason", "RMA 17");
      cluster.awaitExecutors(0);
      assertThatThrownBy(() -> cluster.run(1, i -> Faults.useGpu()))
          .as("an operator's quarantine, though quarantine.shared is off")
          .hasMessageContainingAll("no usable GPU", "by operator", "RMA 17");
    }
  }

  @Test
  void aStarvedJobFailsWhileAnotherKeepsRunningTasks() throws Exception {
    try (Cluster cluster =
        firstGpuSick(1)
            .set("spark.master", "local-cluster[1,2,1024]")
            .set("spark.dynamicAllocation.enabled", true)
            .set("spark.dynamicAllocation.shuffleTracking.enabled", true)
            .set("spark.dynamicAllocation.maxExecutors", 1)
            .start()) {
      ResourceProfile noGpu =
          new ResourceProfileBuilder()
              .require(new ExecutorResourceRequests().cores(1).memory("512m"))
              .require(new TaskResourceRequests().cpus(1))
              .build();
      Marks marks = cluster.marks();
      Future<?> other =
          cluster
              .numbers(1000)
              .withResources(noGpu)
              .foreachAsync(i -> Faults.workFor(marks.set("running") ? 0 : 200));
      marks.await("running");
      assertThatThrownBy(() -> cluster.run(1, i -> Faults.useGpu()))
          .hasMessageContainingAll("no usable GPU", SimulatedCuda.uuid(0));
      assertThat(other).isNotDone();
    }
  }

  @Test
  @Tag("slow")
  void releasingAGpuLetsItsBusyExecutorFinish(@TempDir Path shared) throws Exception {
    try (Cluster cluster =
        Cluster.withGpus(1, 2)
            .withNvml()
            .set("quarantine.timeout", "3s")
            .set("incidentDir", shared)
            .start()) {
      cluster.awaitExecutors(2);
      Marks marks = cluster.marks();
      Future<List<Integer>> attempts =
          cluster
              .numbers(1)
              .map(
                  i -> {
                    marks.set("running");
                    marks.await("released");
                    return TaskContext.get().attemptNumber();
                  })
              .collectAsync();
      marks.await("running");
      setRecoveryAction(cluster, NEEDS_DRAINING);
      Cluster.await().until(() -> cluster.metric("executors.parked") == 2);
      setRecoveryAction(cluster, 0);
      Cluster.await().until(() -> cluster.log.text().contains("Quarantined"));
      Operator.release(shared, SimulatedCuda.uuid(0));
      // The idle one has been replaced.
      cluster.awaitExecutors(1);
      marks.set("released");
      assertThat(attempts.get()).containsExactly(0);
      cluster.awaitExecutors(2);
      assertThat(cluster.log.text()).doesNotContain("one-way message");
    }
  }

  /** Any Xid has the executors read NVML at once. */
  private static void setRecoveryAction(Cluster cluster, int action) {
    cluster.nvml.set(0, State.RECOVERY_ACTION, action);
    cluster.nvml.raiseXid(0, 13);
  }

  @Test
  @Tag("slow")
  void substitutesAddToTheTotalThatTheUserAskedFor() throws Exception {
    try (Cluster cluster = firstGpuSick(3).start()) {
      cluster.awaitExecutors(2);
      SparkContext spark = cluster.spark.sc();
      // Leaves no executor but the parked one, which would meet a total of 1 by itself.
      spark.requestTotalExecutors(0, 0, Map$.MODULE$.empty());
      spark.killExecutor("1");
      spark.killExecutor("2");
      cluster.awaitExecutors(0);
      spark.requestTotalExecutors(1, 0, Map$.MODULE$.empty());
      cluster.awaitExecutors(1);
      spark.requestExecutors(1);
      cluster.awaitExecutors(2);
      assertThat(cluster.metric("executors.parked")).isOne();
    }
  }
}
