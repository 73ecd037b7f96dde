package io.gpuguard.spark;

import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.ExecutorDecommissionInfo;
import org.apache.spark.scheduler.cluster.CoarseGrainedSchedulerBackend;
import scala.Option;

/**
 * Stops Spark from ever offering tasks to an executor again. The executor isn't told, so it stays
 * alive and keeps its GPU.
 */
final class Decommissions {
  private Decommissions() {}

  public static void begin(SparkContext spark, String executorId, String reason) {
    ((CoarseGrainedSchedulerBackend) spark.schedulerBackend())
        .decommissionExecutor(
            executorId,
            new ExecutorDecommissionInfo(LossReasons.withoutMarkup(reason), Option.empty()),
            false,
            true);
  }
}
