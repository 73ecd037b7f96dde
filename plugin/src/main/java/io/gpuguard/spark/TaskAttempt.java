package io.gpuguard.spark;

import java.util.ArrayList;
import java.util.List;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.ResultTask;
import org.apache.spark.scheduler.TaskInfo;
import org.apache.spark.scheduler.TaskSchedulerImpl;
import org.apache.spark.scheduler.TaskSetManager;
import org.jspecify.annotations.Nullable;

/** A task that the driver's scheduler has launched. */
public final class TaskAttempt {
  public final long id;
  public final String executorId;
  public final int stage;

  public final boolean isARank;

  /** Null for a map task. */
  public final @Nullable JobAction action;

  private final TaskInfo info;

  private TaskAttempt(TaskInfo info, TaskSetManager tasks, @Nullable JobAction action) {
    this.info = info;
    stage = tasks.stageId();
    isARank = tasks.isBarrier();
    this.action = action;
    id = info.taskId();
    executorId = info.executorId();
  }

  /** Those of the stage attempts that are still wanted. */
  public static List<TaskAttempt> running(SparkContext spark) {
    List<TaskAttempt> found = new ArrayList<>();
    synchronized (spark.taskScheduler()) {
      for (TaskSetManager tasks : SchedulerInternals.taskSets(spark)) {
        JobAction action =
            tasks.tasks()[0] instanceof ResultTask
                ? JobAction.of(tasks.taskSet().properties())
                : null;
        Reflect.<TaskInfo>list(tasks.taskInfos().values()).stream()
            .filter(TaskInfo::running)
            .forEach(info -> found.add(new TaskAttempt(info, tasks, action)));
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
}
