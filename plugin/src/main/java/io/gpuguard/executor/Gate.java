package io.gpuguard.executor;

import io.gpuguard.executor.evidence.Verdict;
import io.gpuguard.support.Threads;

/** Holds every task that starts or ends after the verdict. It allocates nothing. */
final class Gate {
  private final Verdict verdict;
  private final boolean holds;

  /** Under action=log it holds nothing. */
  Gate(Verdict verdict, boolean holds) {
    this.verdict = verdict;
    this.holds = holds;
  }

  boolean isClosed() {
    return holds && verdict.isReached();
  }

  /** Never returns once the gate is closed. */
  void pass() {
    while (isClosed()) {
      synchronized (this) {
        Threads.waitThroughInterrupts(this, 0);
      }
    }
  }
}
