package io.gpuguard.driver;

import io.gpuguard.record.Incident;
import io.gpuguard.support.Latest;
import java.util.Collection;
import java.util.Comparator;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.apache.spark.ExecutorLostFailure;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.scheduler.SparkListenerTaskStart;
import org.apache.spark.scheduler.TaskInfo;
import org.jspecify.annotations.Nullable;

/** The tasks that are running on each executor, according to Spark's listener events. */
final class LaunchedTasks {
  /** Bounded, because a task's start can be announced after its executor's removal. */
  private final Map<String, Map<Long, Incident.Task>> byExecutor = Latest.map(20_000);

  private final Set<Long> lost = Latest.set();

  void started(SparkListenerTaskStart event) {
    TaskInfo info = event.taskInfo();
    Incident.Task task = new Incident.Task();
    task.stage = event.stageId();
    task.stageAttempt = event.stageAttemptId();
    task.partition = info.partitionId();
    task.attempt = info.attemptNumber();
    task.taskId = info.taskId();
    Map<Long, Incident.Task> tasks =
        byExecutor.computeIfAbsent(
            info.executorId(), id -> new TreeMap<>(Comparator.reverseOrder()));
    // The executor is alive, so its lost tasks were only ones that the plugin had Spark run again.
    tasks.keySet().removeIf(lost::remove);
    tasks.put(task.taskId, task);
  }

  void ended(SparkListenerTaskEnd event) {
    Map<Long, Incident.Task> tasks = byExecutor.get(event.taskInfo().executorId());
    // A task that was lost with its executor stays listed for that executor's incident, because
    // Spark may announce the task's end first.
    if (event.reason() instanceof ExecutorLostFailure) {
      lost.add(event.taskInfo().taskId());
    } else if (tasks != null) {
      tasks.remove(event.taskInfo().taskId());
    }
  }

  /**
   * Returns the tasks that the executor was running, the latest first, or null if it never ran one.
   */
  @Nullable Collection<Incident.Task> executorRemoved(String executorId) {
    Map<Long, Incident.Task> tasks = byExecutor.remove(executorId);
    return tasks == null ? null : tasks.values();
  }

  long countInSameStageAttempt(Incident.Task task) {
    return byExecutor.values().stream()
        .flatMap(tasks -> tasks.values().stream())
        .filter(other -> other.stage == task.stage && other.stageAttempt == task.stageAttempt)
        .count();
  }
}
