package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.SharedServer;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.shuffle.FetchFailedException;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import scala.Tuple2;

/** Halts lose shuffle files, and Spark aborts a stage that has failed to fetch four times. */
class StageAttemptsIT {
  @Test
  @Tag("slow")
  void aHealthyJobOutlivesAnothersHaltsAndTheLimitThenHoldsAgain() throws Exception {
    try (Cluster cluster = SharedServer.on(new Cluster(2, 1)).start()) {
      assertThat(limit(cluster)).isEqualTo(4);
      SharedServer.assertAHealthyShuffleOutlivesTwoBadJobs(cluster);
      assertThat(cluster.log.text()).containsOnlyOnce("spark.gpuGuard.adjustSparkLimits: ");

      Cluster.await().until(() -> limit(cluster) == 4);
      JavaRDD<Integer> neverFetches =
          cluster
              .numbers(1)
              .mapToPair(i -> new Tuple2<>(i, i))
              .groupByKey(1)
              .map(
                  pair -> {
                    throw new FetchFailedException(
                        SparkEnv.get().blockManager().blockManagerId(), 1, 0, 0, 0, "no GPU", null);
                  });
      assertThatThrownBy(neverFetches::count)
          .hasMessageContaining("maximum allowable number of times: 4");
    }
  }

  private static int limit(Cluster cluster) {
    return cluster.spark.sc().dagScheduler().maxConsecutiveStageAttempts();
  }
}
