package io.gpuguard.spark;

import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.ResultTask;
import org.apache.spark.scheduler.TaskInfo;
import org.apache.spark.scheduler.TaskSchedulerImpl;
import org.apache.spark.scheduler.TaskSetManager;
import org.jspecify.annotations.Nullable;
import scala.Option;

/** A task that the driver's scheduler has launched. */
public final class TaskAttempt {
  private static final Field BY_EXECUTOR =
      Reflect.declared(TaskSchedulerImpl.class, "executorIdToRunningTaskIds");

  public final long id;

  /** The job whose last stage the task is in. Null for a map task. */
  public final @Nullable Integer finalFor;

  private final TaskInfo info;

  private TaskAttempt(TaskInfo info, TaskSetManager tasks) {
    this.info = info;
    id = info.taskId();
    finalFor = finalFor(tasks);
  }

  private static @Nullable Integer finalFor(TaskSetManager tasks) {
    return tasks.tasks()[0] instanceof ResultTask ? tasks.priority() : null;
  }

  /** The job whose last stage this is. Null for any other stage, and for one that has ended. */
  public static @Nullable Integer jobEndingIn(SparkContext spark, int stage) {
    return SchedulerInternals.taskSets(spark).stream()
        .filter(tasks -> tasks.stageId() == stage)
        .findAny()
        .map(TaskAttempt::finalFor)
        .orElse(null);
  }

  /** It takes no longer for the tasks that other executors run. */
  @SuppressWarnings("unchecked")
  public static List<TaskAttempt> runningOn(SparkContext spark, String executorId)
      throws IllegalAccessException {
    TaskSchedulerImpl scheduler = (TaskSchedulerImpl) spark.taskScheduler();
    List<TaskAttempt> found = new ArrayList<>();
    synchronized (scheduler) {
      Option<Object> ids =
          ((scala.collection.Map<String, Object>) BY_EXECUTOR.get(scheduler)).get(executorId);
      for (Long id :
          ids.isEmpty() ? Collections.<Long>emptyList() : Reflect.<Long>list(ids.get())) {
        TaskSetManager tasks = scheduler.taskIdToTaskSetManager().get(id);
        if (tasks != null) {
          found.add(new TaskAttempt(tasks.taskInfos().apply(id), tasks));
        }
      }
    }
    return found;
  }

  /** Also counts the tasks of a failed attempt, which Spark is still trying to kill. */
  public static boolean anyAliveIn(SparkContext spark, int stage) {
    return ((TaskSchedulerImpl) spark.taskScheduler())
        .taskIdToTaskSetManager().values().stream().anyMatch(tasks -> tasks.stageId() == stage);
  }

  /** Until this is false, the loss of its executor would make Spark run it again. */
  public boolean isRunning() {
    return info.running();
  }

  public boolean hasSucceeded() {
    return info.successful();
  }
}
