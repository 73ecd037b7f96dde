package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.it.remote.Saboteur;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.Serializable;
import java.util.Arrays;
import java.util.concurrent.Future;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkContext;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.scheduler.SparkListenerInterface;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import scala.Tuple2;

class BreakerIT {
  /** Four incidents are also where Spark gives up on fetch failures. */
  @Test
  @Tag("slow")
  void withoutIsolationItGoesByTheReporterAndSparesAJobThatSharesTheExecutor() throws Exception {
    try (Cluster cluster =
        new Cluster(1, 2).set("isolation.maxWait", 0).set("drain.timeout", 0).start()) {
      Marks marks = cluster.marks();
      Future<Long> neighbour =
          cluster
              .numbers(1)
              .filter(
                  i -> {
                    marks.set("running on " + Saboteur.executor.executorID());
                    marks.await("bad job over");
                    return true;
                  })
              .countAsync();
      assertThatThrownBy(
              () ->
                  cluster
                      .numbers(4)
                      .mapToPair(i -> new Tuple2<>(i, i))
                      .groupByKey(3)
                      .foreach(
                          pair -> {
                            if (pair._1() == 2) {
                              marks.await("running on " + Saboteur.executor.executorID());
                              Faults.killAndFail();
                            }
                          }))
          .hasMessageContainingAll(
              "spark-gpu-guard stopped stage 2, partition 2. The culprit is unproven",
              "4 x CUDA_ERROR_ILLEGAL_ADDRESS (700)",
              "on 127.0.0.1")
          .hasMessageNotContaining("FetchFailed");
      marks.set("bad job over");
      assertThat(neighbour.get()).isOne();
      cluster.settle();
      assertThat(cluster.seen.incidents).hasSize(4);
      assertThat(cluster.seen.incidentsBeforeJobFailed).isEqualTo(4);
      assertThat(cluster.seen.removals).hasSize(4);
      assertThat(cluster.seen.charged).hasValue(0);
      assertThat(cluster.metric("breakerTrips")).isOne();
    }
  }

  /**
   * One executor, since two on one GPU that die close together would count once. No watchdog, since
   * a fault that it finds first names no job.
   */
  @Test
  @Tag("promise")
  void theNoProgressLimitEndsAJobThatNeverGetsAsFarAsAPartition() throws Exception {
    try (Cluster cluster =
        new Cluster(1, 2).set("maxIncidentsPerPartition", 1).set("watchdog.interval", 0).start()) {
      Marks marks = cluster.marks();
      Future<?> neighbour =
          cluster
              .numbers(1)
              .filter(
                  i -> {
                    marks.await("bad job over");
                    return true;
                  })
              .countAsync();
      assertThatThrownBy(() -> cluster.spark.parallelize(Arrays.asList(new Poison()), 1).count())
          .hasMessageContainingAll("undid its work 4 times", "CUDA_ERROR_ILLEGAL_ADDRESS");
      marks.set("bad job over");
      neighbour.get();
      cluster.settle();
      assertThat(cluster.seen.incidents).hasSize(4);
      assertThat(cluster.seen.incidentsBeforeJobFailed).isEqualTo(4);
    }
  }

  @Test
  void aCancelledJobsLeftoverTaskCountsAgainstNoOtherJob() throws Exception {
    try (Cluster cluster = new Cluster(1, 2).set("maxIncidentsPerPartition", 1).start()) {
      Marks marks = cluster.marks();
      Future<?> cancelled =
          cluster
              .numbers(1)
              .foreachAsync(
                  i -> {
                    marks.set("running");
                    marks.await("neighbour");
                    Faults.killContext();
                    Faults.waitForever();
                  });
      marks.await("running");
      cancelled.cancel(false);
      Cluster.await().until(cancelled::isDone);
      cluster.settle();
      cluster.run(
          1,
          i -> {
            boolean retried = !marks.set("neighbour");
            Faults.keepUsingGpu(false, () -> retried);
          });
      assertThat(cluster.assertOneCleanHalt().get("tasks")).hasSize(2);
    }
  }

  @Test
  void aJobEndsThoughEveryEventIsDroppedAndCancellingFails() throws Exception {
    try (Cluster cluster =
        new Cluster(1, 1).set("maxIncidentsPerPartition", 1).start(Uncancelling::new)) {
      for (SparkListenerInterface listener : cluster.spark.sc().listenerBus().listeners()) {
        if (listener.getClass().getName().startsWith("io.gpuguard.driver.")) {
          cluster.spark.sc().removeSparkListener(listener);
        }
      }
      assertThatThrownBy(() -> cluster.run(1, i -> Faults.killAndFail()))
          .hasMessageContainingAll("Job aborted", "spark-gpu-guard stopped stage 0, partition 0");
      assertThat(cluster.log.text()).contains("could not cancel");
    }
  }

  /** The one executor dies idle each time that it holds the map output, or else every time. */
  @ParameterizedTest(name = "only after a map: {0}")
  @ValueSource(booleans = {true, false})
  void theNoProgressLimitEndsAJobWhoseLateKernelKeepsLosingItsMapOutput(boolean onlyAfterAMap)
      throws Exception {
    try (Cluster cluster =
        new Cluster(1, 1)
            .set("maxIncidentsPerPartition", 1)
            .set("watchdog.interval", "10ms")
            .start()) {
      JavaPairRDD<?, ?> late =
          cluster
              .numbers(1)
              .mapToPair(
                  i -> {
                    Faults.useGpu();
                    LateKernel.mapped = true;
                    return new Tuple2<>(i, i);
                  })
              .groupByKey(1)
              .mapToPair(pair -> new Tuple2<>(pair._1(), 0))
              .groupByKey(1)
              .cartesian(
                  cluster.spark.parallelize(Arrays.asList(new LateKernel(onlyAfterAMap)), 1));
      assertThatThrownBy(late::count).hasMessageContaining("undid its work 4 times");
    }
  }

  /**
   * It holds the last stage's task back until the watchdog has found the executor dead, and idle.
   */
  private static final class LateKernel implements Serializable {
    static volatile boolean mapped;
    private final boolean onlyAfterAMap;

    LateKernel(boolean onlyAfterAMap) {
      this.onlyAfterAMap = onlyAfterAMap;
    }

    private void readObject(ObjectInputStream in) throws Exception {
      in.defaultReadObject();
      if (Saboteur.executor != null && (mapped || !onlyAfterAMap)) {
        Faults.killContext();
        Faults.waitForever();
      }
    }
  }

  private static final class Uncancelling extends SparkContext {
    Uncancelling(SparkConf conf) {
      super(conf);
    }

    @Override
    public void cancelStage(int stage, String reason) {
      throw new IllegalStateException("not today");
    }
  }

  private static final class Poison implements Serializable {
    private void readObject(ObjectInputStream in) throws IOException {
      if (Saboteur.executor != null) {
        Faults.killAndFail();
      }
    }
  }
}
