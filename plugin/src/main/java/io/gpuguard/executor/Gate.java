package io.gpuguard.executor;

import io.gpuguard.support.Threads;
import java.util.List;
import org.apache.spark.TaskContext;
import org.jspecify.annotations.Nullable;

/**
 * After the verdict, blocks every task that starts, ends or sends data out of the executor. It
 * allocates nothing, so it works on a full heap.
 */
final class Gate {
  private final Verdict verdict;
  private final boolean holds;
  private final RunningTasks tasks;

  /** Under action=log it holds nothing. */
  Gate(Verdict verdict, boolean holds, RunningTasks tasks) {
    this.tasks = tasks;
    this.verdict = verdict;
    this.holds = holds;
  }

  boolean isClosed() {
    return holds && verdict.isReached();
  }

  /** Never returns once the gate is closed. */
  void pass() {
    if (isClosed()) {
      tasks.currentCannotFinish();
      awaitPermission(null);
    }
  }

  /** Once the gate is closed, returns only to a task that the driver allows to finish. */
  void passIfAllowedToFinish(TaskContext task) {
    // The task is found by its id, because a Python rank reaches a barrier on another thread.
    if (isClosed()) {
      awaitPermission(tasks.find(task.taskAttemptId()).orElse(null));
    }
  }

  private synchronized void awaitPermission(@Nullable RunningTask task) {
    tasks.currentFinished();
    while (task == null || !task.isFinishing()) {
      Threads.waitThroughInterrupts(this, 0);
    }
  }

  synchronized void allowToFinish(List<Long> taskIds) {
    tasks.allowToFinish(taskIds);
    notifyAll();
  }
}
