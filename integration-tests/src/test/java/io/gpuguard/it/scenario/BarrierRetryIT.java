package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.remote.Act;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.SimulatedNvml;
import io.gpuguard.simulated.SimulatedNvml.State;
import io.gpuguard.simulated.Workload;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Future;
import java.util.function.Consumer;
import org.apache.spark.BarrierTaskContext;
import org.apache.spark.JobExecutionStatus;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkException;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaFutureAction;
import org.apache.spark.api.java.JavaRDD;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import scala.collection.immutable.Map$;

/** A job that ends in a barrier stage, as training does. */
class BarrierRetryIT {
  /** Rank 0 does this once, when the other has started. */
  private static JavaRDD<Integer> training(Cluster cluster, Act fault) {
    Marks marks = cluster.marks();
    return cluster.barrier(
        2,
        () -> {
          Faults.useGpu();
          BarrierTaskContext.get().barrier();
          if (TaskContext.getPartitionId() == 0 && marks.set("fault")) {
            fault.run();
          }
        });
  }

  @Test
  void theCallerGetsItsAnswer() throws Exception {
    try (Cluster cluster = new Cluster(2, 1).start()) {
      cluster.awaitExecutors(2);
      assertThat(training(cluster, Faults::killContext).collect()).containsExactly(0, 1);
      cluster.settle();
      assertThat(cluster.seen.incidents).hasSize(1);
      assertThat(cluster.log.text())
          .containsOnlyOnce("Job 0 is being run again")
          .doesNotContain("Job 0 failed");
      assertThat(cluster.spark.statusTracker().getJobInfo(0).status())
          .isEqualTo(JobExecutionStatus.SUCCEEDED);
    }
  }

  @Test
  void onlyAFaultThatCameBeforeAnyEffectIsRunAgain() throws Exception {
    try (Cluster cluster = new Cluster(2, 1).start()) {
      cluster.awaitExecutors(2);
      cluster.run(2, i -> Faults.useGpu());
      Cluster.await().until(() -> cluster.metric("executors.watching") > 0);
      assertThatThrownBy(
              training(
                      cluster,
                      () -> {
                        throw new IOException("a bug");
                      })
                  ::collect)
          .hasMessageContainingAll("barrier ResultStage", "a bug");

      Marks marks = cluster.marks();
      JavaRDD<Integer> oneSucceeds =
          training(cluster, () -> {})
              .map(
                  i -> {
                    if (i == 0) {
                      marks.await("one has succeeded");
                      Faults.killAndFail();
                    }
                    return i;
                  });
      int before = cluster.seen.succeeded.get();
      JavaFutureAction<List<Integer>> job = oneSucceeds.collectAsync();
      Cluster.await().until(() -> cluster.seen.succeeded.get() > before);
      marks.set("one has succeeded");
      assertThatThrownBy(job::get).hasStackTraceContaining("barrier ResultStage");

      cluster.awaitExecutors(2);
      assertThatThrownBy(() -> training(cluster, Faults::killAndFail).foreach(i -> {}))
          .isInstanceOf(SparkException.class);
      Cluster.await()
          .untilAsserted(
              () -> assertThat(cluster.log.text()).contains("Job 3 failed after GPU incident"));
      assertThat(cluster.log.text()).doesNotContain("is being run again");

      // The other rank fails first, as it does when a collective breaks.
      cluster.awaitExecutors(2);
      assertThat(
              cluster
                  .barrier(
                      2,
                      () -> {
                        BarrierTaskContext.get().barrier();
                        if (TaskContext.getPartitionId() == 1 && marks.set("noticed")) {
                          throw new IOException("the peer has gone");
                        } else if (TaskContext.getPartitionId() == 0 && marks.set("dies")) {
                          Marks.until(TaskContext.get()::isInterrupted);
                          Faults.killAndFail();
                        }
                      })
                  .collect())
          .containsExactly(0, 1);
    }
  }

  @Test
  void theNewRunWaitsUntilEveryOldRankHasEnded() throws Exception {
    try (Cluster cluster = new Cluster(3, 1).start()) {
      cluster.awaitExecutors(3);
      Marks marks = cluster.marks();
      Future<List<Integer>> job =
          cluster
              .barrier(
                  2,
                  () -> {
                    BarrierTaskContext.get().barrier();
                    if (TaskContext.getPartitionId() == 0 && marks.set("fault")) {
                      marks.await("in a native call");
                      Faults.killAndFail();
                    } else if (TaskContext.getPartitionId() == 1 && marks.set("in a native call")) {
                      SimulatedCuda.open(0);
                      Workload.launchLongKernel(9000);
                      Workload.synchronize();
                      marks.set("old rank ended");
                    } else if (!marks.isSet("old rank ended")) {
                      marks.set("overlap");
                    }
                  })
              .collectAsync();
      assertThat(job.get()).containsExactly(0, 1);
      assertThat(marks.isSet("overlap")).isFalse();
    }
  }

  @Test
  @Tag("slow")
  void aRankThatAlwaysFaultsEndsTheJob() throws Exception {
    try (Cluster cluster = new Cluster(2, 1).set("maxIncidentsPerPartition", 3).start()) {
      cluster.awaitExecutors(2);
      assertThatThrownBy(
              cluster.barrier(
                      2,
                      () -> {
                        if (TaskContext.getPartitionId() == 1) {
                          Faults.killAndFail();
                        }
                      })
                  ::collect)
          // Each run is a stage of its own, and the error names the last.
          .hasMessageContainingAll(
              "stopped stage 2, partition 1", "Rank 1 reported the fault in 3 GPU incidents");
    }
  }

  @Test
  @Tag("slow")
  void cancellingReachesItBetweenRunsAndInTheNextRun() throws Exception {
    try (Cluster cluster = new Cluster(2, 1).start()) {
      SparkContext spark = cluster.spark.sc();
      spark.setJobGroup("training", "", false);
      spark.setLocalProperty("spark.job.tags", "other,nightly");
      List<Consumer<JavaFutureAction<?>>> ways =
          new ArrayList<>(
              Arrays.asList(
                  job -> spark.cancelJob(job.jobIds().get(0)),
                  job -> spark.cancelJobGroup("training"),
                  job -> job.cancel(true),
                  job -> spark.cancelAllJobs()));
      if (!spark.version().startsWith("3.3")) {
        ways.add(job -> spark.cancelJobsWithTag("nightly"));
      }
      for (Consumer<JavaFutureAction<?>> cancel : ways) {
        cluster.awaitExecutors(2);
        JavaFutureAction<List<Integer>> job = training(cluster, Faults::killAndFail).collectAsync();
        Cluster.await()
            .until(
                () ->
                    cluster
                        .log
                        .text()
                        .contains("Job " + job.jobIds().get(0) + " is being run again"));
        cancel.accept(job);
        assertThatThrownBy(job::get).hasStackTraceContaining("cancelled");
      }
      cluster.awaitExecutors(2);
      Marks marks = cluster.marks();
      JavaFutureAction<List<Integer>> job =
          training(cluster, Faults::killAndFail)
              .map(
                  i -> {
                    marks.set("again");
                    Marks.until(TaskContext.get()::isInterrupted);
                    return i;
                  })
              .collectAsync();
      marks.await("again");
      spark.cancelJob(job.jobIds().get(0));
      assertThatThrownBy(job::get).hasStackTraceContaining("cancelled");
      Cluster.await().until(() -> cluster.spark.statusTracker().getActiveJobIds().length == 0);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {2, 3})
  @Tag("slow")
  void afterAQuarantineItWaitsForAnotherGpuWithinTheLimit(int gpus) throws Exception {
    try (Cluster cluster =
        Cluster.withGpus(gpus, 1)
            .withNvml()
            .set("quarantine.waitForGpu", gpus == 2 ? "8s" : "1min")
            .start()) {
      cluster.awaitExecutors(gpus);
      // Two executors are wanted, so any third GPU is spare.
      cluster.spark.sc().requestTotalExecutors(gpus, 0, Map$.MODULE$.empty());
      if (gpus == 3) {
        cluster.spark.sc().killExecutor("2");
      }
      cluster.awaitExecutors(2);
      JavaRDD<Integer> job =
          training(
              cluster,
              () -> {
                SimulatedNvml.ofThisProcess().set(Faults.myGpu(), State.ECC, 2);
                Faults.killAndFail();
              });
      if (gpus == 3) {
        assertThat(job.collect()).containsExactly(0, 1);
      } else {
        assertThatThrownBy(job::collect).hasMessageContainingAll("waitForGpu", "ECC errors rose");
      }
      assertThat(cluster.seen.incidents).hasSize(1);
    }
  }
}
