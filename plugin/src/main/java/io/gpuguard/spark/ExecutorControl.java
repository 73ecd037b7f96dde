package io.gpuguard.spark;

import java.lang.reflect.Field;
import java.util.function.LongPredicate;
import org.apache.commons.lang3.StringUtils;
import org.apache.spark.ExecutorLostFailure;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskState;
import org.apache.spark.scheduler.ExecutorDecommissionInfo;
import org.apache.spark.scheduler.ExecutorExited;
import org.apache.spark.scheduler.TaskSchedulerImpl;
import org.apache.spark.scheduler.cluster.CoarseGrainedClusterMessages.RemoveExecutor;
import org.apache.spark.scheduler.cluster.CoarseGrainedSchedulerBackend;
import scala.Option;
import scala.collection.mutable.HashSet;
import scala.reflect.ClassTag$;

/**
 * All that the driver has Spark do to an executor and its tasks. Each method that returns anything
 * returns whether it worked. Only the nested classes link against Spark's private ones, so that
 * this one loads on any Spark.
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

  /** Ends executors and tasks as "not caused by the application", so that no task is charged. */
  private static final class Removals {
    static void remove(SparkContext spark, String executorId, int exitCode, String reason) {
      ((CoarseGrainedSchedulerBackend) spark.schedulerBackend())
          .driverEndpoint()
          .send(
              new RemoveExecutor(
                  executorId, new ExecutorExited(exitCode, false, withoutMarkup(reason))));
    }

    /** The executor isn't told, so it stays alive and keeps its GPU. */
    static void decommission(SparkContext spark, String executorId, String reason) {
      ((CoarseGrainedSchedulerBackend) spark.schedulerBackend())
          .decommissionExecutor(
              executorId,
              new ExecutorDecommissionInfo(withoutMarkup(reason), Option.empty()),
              false,
              true);
    }

    static void forgetBlocksOf(SparkContext spark, String executorId) {
      spark.env().blockManager().master().removeExecutorAsync(executorId);
    }

    /**
     * Ends some of the executor's tasks as its removal would have, so that they run again at no
     * charge.
     */
    static void rerunTasks(
        SparkContext spark, String executorId, LongPredicate which, String reason)
        throws IllegalAccessException {
      TaskSchedulerImpl scheduler = (TaskSchedulerImpl) spark.taskScheduler();
      ExecutorLostFailure spared = new ExecutorLostFailure(executorId, false, Option.apply(reason));
      synchronized (scheduler) {
        for (TaskAttempt task : TaskAttempt.runningOn(spark, executorId)) {
          if (which.test(task.id)) {
            scheduler.statusUpdate(
                task.id,
                TaskState.FAILED(),
                spark
                    .env()
                    .closureSerializer()
                    .newInstance()
                    .serialize(spared, ClassTag$.MODULE$.AnyRef()));
          }
        }
      }
    }

    /** The Spark UI's timeline puts an executor's loss reason into its page unescaped. */
    private static String withoutMarkup(String reason) {
      return StringUtils.replaceChars(reason, "<>\"&", "[]'+");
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
