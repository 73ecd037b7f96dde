package io.gpuguard.spark;

import java.lang.reflect.Field;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.cluster.CoarseGrainedSchedulerBackend;
import scala.collection.mutable.HashSet;

/**
 * Stops offers to an executor, and starts them again. Of Spark's marks for that, this is the one
 * that changes nothing else, not even the reason given if the executor is lost meanwhile.
 */
final class Pauses {
  private static final Field MARKED =
      Reflect.declared(CoarseGrainedSchedulerBackend.class, "executorsPendingLossReason");

  private Pauses() {}

  @SuppressWarnings("unchecked")
  public static void set(SparkContext spark, String executorId, boolean paused)
      throws IllegalAccessException {
    CoarseGrainedSchedulerBackend backend =
        (CoarseGrainedSchedulerBackend) spark.schedulerBackend();
    synchronized (backend) {
      HashSet<String> marked = (HashSet<String>) MARKED.get(backend);
      if (!paused) {
        marked.remove(executorId);
      } else if (backend.isExecutorActive(executorId)) {
        marked.add(executorId);
      }
    }
  }

  public static void offerAgain(SparkContext spark) {
    spark.schedulerBackend().reviveOffers();
  }
}
