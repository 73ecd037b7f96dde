package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Standalone;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.SimulatedCuda.Control;
import io.gpuguard.simulated.SimulatedNvml.State;
import java.io.IOException;
import org.apache.spark.BarrierTaskContext;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Replays of public reports, and what the job's owner is told of each. */
@Tag("slow")
class AdviceIT {
  @Test
  void aRankThatTripsAnAssertionEveryTimeIsNamedAfterFourRuns() throws Exception {
    try (Cluster cluster =
        new Cluster(1, 2).set("spark.executorEnv.CUDA_VISIBLE_DEVICES", 0).start()) {
      cluster.awaitExecutors(1);
      cluster.run(1, i -> Faults.useGpu());
      JavaRDD<Integer> ranks =
          cluster.barrier(
              2,
              () -> {
                BarrierTaskContext.get().barrier();
                if (TaskContext.getPartitionId() == 0) {
                  SimulatedCuda.open(0);
                  Control.KILL.apply(710);
                  Faults.useGpu();
                }
              });

      assertThatThrownBy(ranks::collect)
          .hasMessageContainingAll(
              "Rank 0 reported the fault in 4 GPU incidents", "the assertion's text");
      cluster.settle();
      assertThat(cluster.seen.incidents).hasSize(4);
    }
  }

  @Test
  void tasksThatFaultOnlyTogetherAreToRunOneToAnExecutor() throws Exception {
    try (Cluster cluster = new Cluster(1, 2).start()) {
      Marks marks = cluster.marks();
      // In pairs, each of which meets twice. By then the two are suspects, and run alone.
      cluster.run(
          4,
          i -> {
            int attempt = TaskContext.get().attemptNumber();
            if (attempt < 2) {
              marks.set(i + " in " + attempt);
              marks.await((i ^ 1) + " in " + attempt);
              Faults.killAndFail();
            }
          });

      assertThat(cluster.seen.incidents.get(0).at("/blame/advice").asText())
          .doesNotContain("together");
      assertThat(cluster.seen.lastIncident().at("/blame/advice").asText())
          .contains("fault only together", "spark.task.cpus");
    }
  }

  @Test
  void eachJobThatFailsOnAGpuThatItsJvmHasFilledIsToldSo() throws Exception {
    try (Cluster cluster = Cluster.withGpus(1, 1).withNvml().start()) {
      cluster.nvml.set(0, State.MEMORY_USED, 16L << 30);
      cluster.awaitExecutors(1);
      cluster.nvml.set(0, State.MEMORY_HOLDER, Long.parseLong(cluster.processesOf("0").get(0)));
      for (int job = 0; job < 2; job++) {
        assertThatThrownBy(
                () ->
                    cluster.run(
                        1,
                        i -> {
                          Faults.useGpu();
                          throw new IOException("out of memory");
                        }))
            .hasMessageContaining("failed 4 times");
      }

      Cluster.await().until(() -> cluster.log.text().contains("a task of stage 1 failed"));
      assertThat(cluster.log.text().split("\n", -1))
          .filteredOn(line -> line.contains("nearly full"))
          .hasSize(2)
          .allSatisfy(
              line -> assertThat(line).contains("the JVM's GPU library").doesNotContain("Python"));
    }
  }

  @Test
  void aHostWithNoGpuOnWhichTasksFailIsNamed() throws Exception {
    Cluster configured = new Cluster(2, 1).set("spark.task.maxFailures", 1000);
    try (Standalone standalone = new Standalone(System.getenv("SPARK_HOME"), configured.directory);
        Cluster cluster = configured.set("spark.master", standalone.url).start()) {
      cluster.awaitExecutors(2);
      Marks marks = cluster.marks();
      cluster.run(
          4,
          i -> {
            if (SparkEnv.get().blockManager().blockManagerId().host().equals("127.0.0.2")) {
              marks.set("failed");
              Faults.workFor(200);
              throw new IOException("no CUDA-capable device is detected");
            }
            marks.await("failed");
            Faults.useGpu();
            Faults.workFor(500);
          });

      Cluster.await()
          .untilAsserted(
              () ->
                  assertThat(cluster.log.text())
                      .containsOnlyOnce("failed on 127.0.0.2, where no executor has found a GPU"));
    }
  }
}
