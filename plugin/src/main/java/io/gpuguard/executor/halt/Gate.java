package io.gpuguard.executor.halt;

import io.gpuguard.executor.evidence.RunningTask;
import io.gpuguard.executor.evidence.RunningTasks;
import io.gpuguard.executor.evidence.Verdict;
import io.gpuguard.support.Threads;
import java.util.List;
import org.apache.spark.TaskContext;
import org.jspecify.annotations.Nullable;

/**
 * Holds every task that starts, ends or hands anything on after the verdict. It allocates nothing.
 */
public final class Gate {
  private final Verdict verdict;
  private final boolean holds;
  private final RunningTasks tasks;

  /** Under action=log it holds nothing. */
  public Gate(Verdict verdict, boolean holds, RunningTasks tasks) {
    this.tasks = tasks;
    this.verdict = verdict;
    this.holds = holds;
  }

  public boolean isClosed() {
    return holds && verdict.isReached();
  }

  /** Never returns once the gate is closed. */
  public void pass() {
    if (isClosed()) {
      tasks.currentCannotFinish();
      awaitLeave(null);
    }
  }

  /** Once the gate is closed, returns only to a task that the driver allows to finish. */
  public void passIfAllowedToFinish(TaskContext task) {
    // By its id, because a Python rank comes to a barrier on another thread.
    if (isClosed()) {
      awaitLeave(tasks.find(task.taskAttemptId()).orElse(null));
    }
  }

  private synchronized void awaitLeave(@Nullable RunningTask task) {
    tasks.currentFinished();
    while (task == null || !task.isFinishing()) {
      Threads.waitThroughInterrupts(this, 0);
    }
  }

  public synchronized void allowToFinish(List<Long> taskIds) {
    tasks.allowToFinish(taskIds);
    notifyAll();
  }
}
