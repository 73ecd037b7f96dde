package io.gpuguard.protocol;

import io.gpuguard.record.Health;
import io.gpuguard.record.Incident;
import org.jspecify.annotations.Nullable;

/**
 * A task has failed on a GPU, with no dead context. The driver gets this message before Spark
 * retries the task.
 */
public final class TaskFailure implements Question<Acknowledgement> {
  private static final long serialVersionUID = 1;

  public final String executorId;
  public final Incident.Task task;

  /** What NVML says, should the GPU turn out to be the cause. */
  public @Nullable String reason;

  public @Nullable Health health;

  /** Null unless the GPU's memory is nearly full. Then it says how full, and who holds it. */
  public @Nullable String memoryHolders;

  /**
   * Null unless the task's Python worker is known not to have used the executor's GPU. Then it says
   * what it used.
   */
  public @Nullable String gpuUsedInstead;

  public TaskFailure(String executorId, Incident.Task task) {
    this.executorId = executorId;
    this.task = task;
  }
}
