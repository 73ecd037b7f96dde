package io.gpuguard.it.harness;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import java.util.List;
import java.util.concurrent.Future;
import org.apache.spark.TaskContext;

/** Two users of one application, with Spark's default limits. */
public final class SharedServer {
  private static final int REDUCERS = 100;

  private SharedServer() {}

  public static Cluster on(Cluster cluster) {
    return fair(cluster).draining("0");
  }

  public static Cluster fair(Cluster cluster) {
    return cluster.apart().set("spark.scheduler.mode", "FAIR");
  }

  /** The healthy job has short reducers, which are slow until its fifth attempt. */
  public static void assertAHealthyShuffleOutlivesTwoBadJobs(Cluster cluster) throws Exception {
    cluster.awaitExecutors(2);
    Marks marks = cluster.marks();
    cluster.spark.setLocalProperty("spark.scheduler.pool", "healthy");
    Future<List<Integer>> healthy =
        cluster
            .numbers(8)
            .flatMapToPair(i -> ShuffleJob.toEveryReducer(i, REDUCERS))
            .reduceByKey(Integer::sum, REDUCERS)
            .map(
                sum -> {
                  for (int n = 0; n <= TaskContext.get().stageAttemptNumber(); n++) {
                    marks.set("reducing " + n);
                  }
                  Faults.workFor(marks.isSet("reducing 4") ? 0 : 500);
                  return sum._2() - 28 * sum._1();
                })
            .collectAsync();
    marks.await("reducing 0");

    cluster.spark.setLocalProperty("spark.scheduler.pool", "bad");
    for (int submission = 0; submission < 2; submission++) {
      assertThatThrownBy(
              () ->
                  cluster.run(
                      1,
                      i -> {
                        // Each of the first four halts comes in a new attempt of the other job.
                        int halt = 0;
                        while (!marks.set("halt " + halt)) {
                          halt++;
                        }
                        marks.await("reducing " + Math.min(halt, 4));
                        Faults.killAndFail();
                      }))
          .hasMessageContaining("spark-gpu-guard");
    }
    assertThat(healthy.get()).hasSize(REDUCERS).containsOnly(0);
    assertThat(marks.isSet("reducing 4")).as("its stage needed more than four attempts").isTrue();
  }
}
