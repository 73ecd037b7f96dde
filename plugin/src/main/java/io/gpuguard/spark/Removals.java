package io.gpuguard.spark;

import java.util.function.LongPredicate;
import org.apache.spark.ExecutorLostFailure;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskState;
import org.apache.spark.scheduler.ExecutorExited;
import org.apache.spark.scheduler.TaskSchedulerImpl;
import org.apache.spark.scheduler.cluster.CoarseGrainedClusterMessages.RemoveExecutor;
import org.apache.spark.scheduler.cluster.CoarseGrainedSchedulerBackend;
import scala.Option;
import scala.reflect.ClassTag$;

/** Ends executors and tasks as "not caused by the application", so that no task is charged. */
public final class Removals {
  private Removals() {}

  public static void remove(SparkContext spark, String executorId, int exitCode, String reason) {
    ((CoarseGrainedSchedulerBackend) spark.schedulerBackend())
        .driverEndpoint()
        .send(
            new RemoveExecutor(
                executorId,
                new ExecutorExited(exitCode, false, LossReasons.withoutMarkup(reason))));
  }

  /**
   * The executor's cached objects may refer to data on the GPU, and Spark would forget them too
   * late.
   */
  public static void forgetBlocksOf(SparkContext spark, String executorId) {
    spark.env().blockManager().master().removeExecutorAsync(executorId);
  }

  /**
   * Ends some of the executor's tasks as its removal would have, so that they run again at no
   * charge.
   */
  public static void rerunTasks(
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
}
