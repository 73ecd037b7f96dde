package io.gpuguard.executor.halt;

import io.gpuguard.config.Settings;
import io.gpuguard.executor.drain.Handover;
import io.gpuguard.executor.evidence.CoreDump;
import io.gpuguard.executor.evidence.Evidence;
import io.gpuguard.executor.evidence.Verdict;
import io.gpuguard.incident.Incident;
import io.gpuguard.protocol.IncidentReport;
import io.gpuguard.support.Background;
import io.gpuguard.support.Threads;
import java.util.concurrent.Future;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** What follows a verdict. Its threads wait from the start: a full heap could start none. */
public final class Halt {
  private static final long WRITE_WAIT_MILLIS = 100;

  private final Settings settings;
  private final Reports reports;
  private final Handover handover;
  private final Verdict verdict;
  private final Evidence evidence;
  private final CoreDump coreDump;
  private final Exit exit;
  private final LastWords lastWords;

  public Halt(
      Settings settings,
      Reports reports,
      Handover handover,
      Verdict verdict,
      Evidence evidence,
      CoreDump coreDump,
      Exit exit) {
    this.settings = settings;
    this.reports = reports;
    this.handover = handover;
    this.verdict = verdict;
    this.evidence = evidence;
    this.coreDump = coreDump;
    this.exit = exit;
    lastWords = new LastWords(settings);
  }

  /** Under action=log, {@code inATrial} is given the incident once the driver has it. */
  public void arm(Consumer<Incident> inATrial) {
    afterVerdict("halt", () -> halt(inATrial));
    // Ends the process whatever has become of the other thread.
    long longest = Math.max(settings.haltDeadline, settings.drainTimeout);
    afterVerdict("deadline", () -> exitAt(verdict.reachedAt() + longest));
    if (longest > settings.haltDeadline) {
      afterVerdict(
          "deadline-without-drain",
          () -> {
            if (!Threads.await(handover.begun, verdict.reachedAt() + settings.haltDeadline)) {
              exitAt(0);
            }
          });
    }
  }

  private void halt(Consumer<Incident> inATrial) {
    long start = verdict.reachedAt();
    try {
      // 1. Hold the tasks. The gate has done so since the verdict, but a task may never come to it.
      if (settings.halts) {
        Threads.start("helper", handover::stopTasksThatMayHaveGarbage);
      }

      // 2. Say so on stderr.
      Future<@Nullable Boolean> line = lastWords.announce(evidence.outline(verdict));
      // 3. Gather the evidence.

      Incident incident = evidence.gather(verdict, start + settings.evidenceTime);
      incident.drain =
          Background.resultBy(Background.start(handover::offer), start + 2 * settings.evidenceTime);
      incident.halted = settings.halts;
      Future<@Nullable Boolean> message = lastWords.leaveTerminationMessage(incident);
      Future<@Nullable Boolean> flushed = Background.start(exit::flushNativeOutput);
      // 4. Tell the driver, which records it and removes this executor or has it drain.
      IncidentReport.Receipt receipt = reports.tellDriver(incident, handover.blockNames(), start);
      long patience = Threads.now() + WRITE_WAIT_MILLIS;
      Stream.of(line, message, flushed).forEach(write -> Background.succeeds(write, patience));
      if (receipt == null || !receipt.recorded) {
        lastWords.printUnrecorded(incident);
      }
      if (receipt != null && receipt.drain != null) {
        handover.run(receipt.drain, start);
      } else if (!settings.halts) {
        inATrial.accept(incident);
      }
    } catch (OutOfMemoryError e) {
      lastWords.printOutOfMemory();
    } finally {
      // 5. Exit.
      exitAt(0);
    }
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
