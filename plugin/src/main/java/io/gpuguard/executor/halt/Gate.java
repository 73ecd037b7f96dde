package io.gpuguard.executor.halt;

import io.gpuguard.executor.evidence.RunningTasks;
import io.gpuguard.executor.evidence.Verdict;
import io.gpuguard.support.Threads;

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
    while (isClosed()) {
      tasks.currentFinished();
      synchronized (this) {
        Threads.waitThroughInterrupts(this, 0);
      }
    }
  }
}
