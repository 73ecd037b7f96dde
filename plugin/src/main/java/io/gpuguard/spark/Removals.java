package io.gpuguard.spark;

import java.util.function.LongPredicate;
import org.apache.spark.ExecutorLostFailure;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskState;
import org.apache.spark.scheduler.ExecutorDecommissionInfo;
import org.apache.spark.scheduler.ExecutorExited;
import org.apache.spark.scheduler.TaskSchedulerImpl;
import org.apache.spark.scheduler.cluster.CoarseGrainedClusterMessages.RemoveExecutor;
import org.apache.spark.scheduler.cluster.CoarseGrainedSchedulerBackend;
import scala.Option;
import scala.reflect.ClassTag$;

/** Ends executors and tasks as "not caused by the application", so that no task is charged. */
final class Removals {
  private Removals() {}

  static void remove(SparkContext spark, String executorId, int exitCode, String reason) {
    ((CoarseGrainedSchedulerBackend) spark.schedulerBackend())
        .driverEndpoint()
        .send(
            new RemoveExecutor(
                executorId,
                new ExecutorExited(exitCode, false, LossReasons.withoutMarkup(reason))));
  }

  /** The executor isn't told, so it stays alive and keeps its GPU. */
  static void decommission(SparkContext spark, String executorId, String reason) {
    ((CoarseGrainedSchedulerBackend) spark.schedulerBackend())
        .decommissionExecutor(
            executorId,
            new ExecutorDecommissionInfo(LossReasons.withoutMarkup(reason), Option.empty()),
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
  static void rerunTasks(SparkContext spark, String executorId, LongPredicate which, String reason)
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
}
