package io.gpuguard.executor;

import io.gpuguard.config.Settings;
import io.gpuguard.drain.ExecutorDrain;
import io.gpuguard.protocol.IncidentReport;
import io.gpuguard.record.Detection;
import io.gpuguard.record.Incident;
import io.gpuguard.support.Background;
import io.gpuguard.support.Threads;
import java.util.concurrent.Future;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Ends the executor after a verdict, in five steps. Its threads start with the executor, because no
 * thread could be started on a full heap.
 */
final class Halt {
  private static final long WRITE_WAIT_MILLIS = 100;

  private final Settings settings;
  private final IncidentReporter reports;
  private final ExecutorDrain drain;
  private final Verdict verdict;
  private final TaskStopper stopper;
  private final Evidence evidence;
  private final CoreDump coreDump;
  private final ProcessExit exit;
  private final HaltMessages haltMessages;

  Halt(
      Settings settings,
      IncidentReporter reports,
      ExecutorDrain drain,
      Verdict verdict,
      TaskStopper stopper,
      Evidence evidence,
      CoreDump coreDump,
      ProcessExit exit) {
    this.settings = settings;
    this.reports = reports;
    this.drain = drain;
    this.verdict = verdict;
    this.stopper = stopper;
    this.evidence = evidence;
    this.coreDump = coreDump;
    this.exit = exit;
    haltMessages = new HaltMessages(settings);
  }

  /** Under action=log, {@code inATrial} is given the incident once the driver has it. */
  void arm(Consumer<Incident> inATrial) {
    afterVerdict("halt", () -> halt(inATrial));
    if (settings.halts) {
      afterVerdict("stopper", this::stopTasks);
    }
    // Ends the process whatever has become of the other thread.
    long longest = Math.max(settings.haltDeadline, settings.drainTimeout);
    afterVerdict("deadline", () -> exitAt(verdict.reachedAt() + longest));
    if (longest > settings.haltDeadline) {
      afterVerdict(
          "deadline-without-drain",
          () -> {
            if (!Threads.await(drain.begun, verdict.reachedAt() + settings.haltDeadline)) {
              exitAt(0);
            }
          });
    }
  }

  private void halt(Consumer<Incident> inATrial) {
    long start = verdict.reachedAt();
    try {
      // 1. The gate has held the tasks since the verdict, and the stopper is stopping them.
      verdict.awaitCode(start + settings.evidenceTime * 2 / 3);
      // 2. Say so on stderr.
      Future<@Nullable Boolean> line = haltMessages.announce(evidence.outline(verdict));
      // 3. Gather the evidence.

      Incident incident = evidence.gather(verdict, start + settings.evidenceTime);
      incident.drain =
          Background.resultBy(Background.start(drain::offer), start + 2 * settings.evidenceTime);
      incident.halted = settings.halts;
      Future<@Nullable Boolean> message = haltMessages.leaveTerminationMessage(incident);
      Future<@Nullable Boolean> flushed = Background.start(exit::flushNativeOutput);
      // 4. Tell the driver, which records it and removes this executor or has it drain.
      IncidentReport.Receipt receipt = reports.tellDriver(drain.report(incident), start);
      long patience = Threads.now() + WRITE_WAIT_MILLIS;
      Stream.of(line, message, flushed).forEach(write -> Background.succeeds(write, patience));
      if (receipt == null || !receipt.recorded) {
        haltMessages.printUnrecorded(incident);
      }
      if (receipt != null && receipt.drain != null) {

        drain.run(receipt.drain, start);
      } else if (!settings.halts) {
        inATrial.accept(incident);
      }
    } catch (OutOfMemoryError e) {
      haltMessages.printOutOfMemory();
    } finally {
      // 5. Exit. Spark runs the tasks again now, and a core dump may put the exit off.
      stopper.stopEveryTask();
      exitAt(0);
    }
  }

  private void stopTasks() {
    if (verdict.detection() == Detection.HANG || verdict.detection() == Detection.STALL) {
      // Any task may be the one that is stuck.
      stopper.stopEveryTask();
    }
    stopper.run();
  }

  private void exitAt(long time) {
    if (settings.halts) {
      try {
        coreDump.await(verdict.reachedAt());
      } finally {
        exit.at(time, Incident.EXIT_CODE);
      }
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
