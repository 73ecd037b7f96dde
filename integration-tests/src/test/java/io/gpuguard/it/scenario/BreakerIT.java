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
import org.junit.jupiter.api.Test;
import scala.Tuple2;

class BreakerIT {
  /** With every default, four incidents are also where Spark gives up on fetch failures. */
  @Test
  void namesABadReducePartitionAndSparesAJobThatSharesTheExecutor() throws Exception {
    try (Cluster cluster = new Cluster(1, 2).start()) {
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
              "spark-gpu-guard stopped stage 2, partition 2",
              "4 x CUDA_ERROR_ILLEGAL_ADDRESS (700)",
              "on 127.0.0.1",
              "Also suspect: stage 0, partition 0")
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

  /** One executor, since two on one GPU that die close together would count once. */
  @Test
  void backstopEndsAJobThatNeverGetsAsFarAsAPartition() throws Exception {
    try (Cluster cluster = new Cluster(1, 1).set("maxIncidentsPerPartition", 1).start()) {
      assertThatThrownBy(() -> cluster.spark.parallelize(Arrays.asList(new Poison()), 1).count())
          .hasMessageContainingAll(
              "5 GPU incidents with no partition to blame", "CUDA_ERROR_ILLEGAL_ADDRESS");
      cluster.run(2, i -> Faults.useGpu());
      assertThat(cluster.seen.incidents).hasSize(5);
      assertThat(cluster.seen.incidentsBeforeJobFailed).isEqualTo(5);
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
