package io.gpuguard.executor;

import io.gpuguard.config.Settings;
import io.gpuguard.protocol.IncidentReport;
import io.gpuguard.record.Detection;
import io.gpuguard.record.Incident;
import io.gpuguard.support.Background;
import io.gpuguard.support.Threads;
import java.util.stream.Stream;

/**
 * Ends the executor after a verdict, in five steps. Its threads start with the executor, because no
 * thread could be started on a full heap.
 */
final class Halt {
  private static final long WRITE_WAIT_MILLIS = 100;

  private final ThisExecutor executor;
  private final Settings settings;
  private final Verdict verdict;

  Halt(ThisExecutor executor) {
    this.executor = executor;
    settings = executor.settings;
    verdict = executor.verdict;
  }

  void arm() {
    afterVerdict("halt", this::halt);
    afterVerdict("stopper", this::stopTasks);
    // Ends the process whatever has become of the other threads.
    long longest = Math.max(settings.haltDeadline, settings.drainTimeout);
    afterVerdict("deadline", () -> exitAt(verdict.reachedAt + longest));
    if (longest > settings.haltDeadline) {
      afterVerdict("deadline-without-drain", this::exitUnlessADrainBegins);
    }
  }

  private void halt() {
    long start = verdict.reachedAt;
    HaltMessages messages = executor.reports.messages;
    try {
      // 1. The gate has held the tasks since the verdict, and the stopper is stopping them.
      verdict.awaitCode(settings.evidenceTime);

      // 2. Say so on stderr.
      Thread line = messages.announce("halting", executor.evidence.outline(verdict));

      // 3. Gather the evidence.
      Incident incident = executor.evidence.gather(verdict, start + settings.evidenceTime);
      incident.drain =
          Background.resultBy(
              Background.start(executor.drain::offer), start + 2 * settings.evidenceTime);
      incident.halted = true;
      Thread message = messages.leaveTerminationMessage(incident);
      Thread flush = Threads.start("helper", this::flushNativeOutput);

      // 4. Tell the driver, which records it and removes this executor or has it drain.
      IncidentReport.Receipt receipt =
          executor.reports.tellDriver(executor.drain.report(incident), start);
      long patience = Threads.now() + WRITE_WAIT_MILLIS;
      while (Stream.of(line, message, flush).anyMatch(Thread::isAlive)
          && Threads.now() < patience) {
        Threads.pause(1);
      }
      if (receipt == null || !receipt.recorded) {
        messages.printUnrecorded(incident);
      }
      if (receipt != null && receipt.drain != null) {
        executor.drain.run(receipt.drain, start);
      }
    } catch (OutOfMemoryError e) {
      messages.printOutOfMemory();
    } finally {
      // 5. Exit. Spark runs the tasks again now, and a core dump may put the exit off.
      executor.stopper.stopEveryTask();
      exitAt(0);
    }
  }

  /** An exit would lose what native code has printed, which may be the only clue. May block. */
  private void flushNativeOutput() {
    if (executor.shim != null) {
      executor.shim.flushOutput();
    }
  }

  private void stopTasks() {
    if (verdict.detection == Detection.HANG || verdict.detection == Detection.STALL) {
      // Any task may be the one that is stuck.
      executor.stopper.stopEveryTask();
    }
    executor.stopper.run();
  }

  private void exitUnlessADrainBegins() {
    if (!Threads.await(executor.drain.begun, verdict.reachedAt + settings.haltDeadline)) {
      exitAt(0);
    }
  }

  private void exitAt(long time) {
    try {
      executor.coreDump.await(verdict.reachedAt);
    } finally {
      executor.exitAt(time, Incident.EXIT_CODE);
    }
  }

  private void afterVerdict(String thread, Runnable work) {
    Threads.start(
        thread,
        () -> {
          if (verdict.await()) {
            work.run();
          }
        });
  }
}
