package io.gpuguard.executor;

import io.gpuguard.protocol.GpuWorksAgain;
import io.gpuguard.record.Incident;
import io.gpuguard.support.Threads;
import java.util.concurrent.CountDownLatch;

/**
 * What happens in place of the {@link Halt} under action=log: the fault is reported, and no more.
 */
final class Trial {
  private static final long PROBE_MILLIS = 250;

  private final ThisExecutor executor;
  private final CountDownLatch stopped;

  Trial(ThisExecutor executor, CountDownLatch stopped) {
    this.executor = executor;
    this.stopped = stopped;
  }

  void run() {
    try {
      if (executor.verdict.await()) {
        report(executor.verdict);
      }
    } catch (OutOfMemoryError e) {
      executor.reports.messages.printOutOfMemory();
    }
  }

  private void report(Verdict verdict) {
    verdict.awaitCode(executor.settings.evidenceTime);
    executor.reports.messages.announce(
        "action=log, so not halting", executor.evidence.outline(verdict));
    Incident incident = executor.reports.of(verdict);
    // A GPU that works again shows that a halt was not needed.
    while (!Threads.await(stopped, Threads.now() + PROBE_MILLIS)) {
      if (executor.contexts.findsAWorkingContext()) {
        executor.reports.tell(new GpuWorksAgain(incident.id));
        return;
      }
    }
  }
}
