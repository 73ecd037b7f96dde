package io.gpuguard.spark;

import java.lang.reflect.Field;
import java.util.function.LongPredicate;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.cluster.CoarseGrainedSchedulerBackend;
import scala.collection.mutable.HashSet;

/**
 * All that the driver has Spark do to an executor and its tasks. Each method that returns anything
 * returns whether it worked.
 */
public final class ExecutorControl {
  /**
   * Of Spark's marks that stop offers to an executor, this is the one that changes nothing else,
   * not even the reason given if the executor is lost meanwhile.
   */
  private static final class Pauses {
    private static final Field MARKED =
        Reflect.declared(CoarseGrainedSchedulerBackend.class, "executorsPendingLossReason");

    @SuppressWarnings("unchecked")
    static void set(SparkContext spark, String executorId, boolean paused)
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

    static void resume(SparkContext spark, String executorId) throws IllegalAccessException {
      set(spark, executorId, false);
      spark.schedulerBackend().reviveOffers();
    }
  }

  private final SparkContext spark;
  private final Features features;

  public ExecutorControl(SparkContext spark, Features features) {
    this.spark = spark;
    this.features = features;
  }

  public boolean pause(String executorId) {
    return features.run(Feature.PAUSING, () -> Pauses.set(spark, executorId, true));
  }

  public boolean resume(String executorId) {
    return features.run(Feature.PAUSING, () -> Pauses.resume(spark, executorId));
  }

  /** For a drain or for parking, whichever the feature says. Unlike a pause, it can't be undone. */
  public boolean decommission(Feature feature, String executorId, String reason) {
    // Spark refuses to decommission a paused executor.
    features.run(Feature.PAUSING, () -> Pauses.set(spark, executorId, false));
    return features.run(feature, () -> Removals.decommission(spark, executorId, reason));
  }

  /** The executor's tasks run again, and Spark counts no failure. */
  public void remove(String executorId, int exitCode, String reason) {
    features.run(
        Feature.UNCHARGED_RETRIES, () -> Removals.remove(spark, executorId, exitCode, reason));
  }

  /** The same for some of its tasks, while the executor stays. */
  public void runAgain(String executorId, LongPredicate tasks, String reason) {
    features.run(
        Feature.UNCHARGED_RETRIES, () -> Removals.rerunTasks(spark, executorId, tasks, reason));
  }

  /** Its cached objects may refer to data on the GPU, and Spark would forget them too late. */
  public void forgetBlocksOf(String executorId) {
    features.run(Feature.UNCHARGED_RETRIES, () -> Removals.forgetBlocksOf(spark, executorId));
  }
}
