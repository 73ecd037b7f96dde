package io.gpuguard.executor;

import io.gpuguard.drain.ExecutorDrain;
import io.gpuguard.protocol.IncidentReport;
import io.gpuguard.record.Detection;
import io.gpuguard.record.Incident;
import io.gpuguard.support.Background;
import io.gpuguard.support.Threads;
import io.gpuguard.task.TaskStopper;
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

  private final ThisExecutor executor;
  private final IncidentReporter reports;
  private final ExecutorDrain drain;
  private final TaskStopper stopper;
  private final Evidence evidence;
  private final CoreDump coreDump;
  private final ProcessExit exit;
  private final HaltMessages haltMessages;

  Halt(
      ThisExecutor executor,
      IncidentReporter reports,
      ExecutorDrain drain,
      TaskStopper stopper,
      Evidence evidence,
      CoreDump coreDump,
      ProcessExit exit) {
    this.executor = executor;
    this.reports = reports;
    this.drain = drain;
    this.stopper = stopper;
    this.evidence = evidence;
    this.coreDump = coreDump;
    this.exit = exit;
    haltMessages = new HaltMessages(executor.settings);
  }

  /** Under action=log, {@code inATrial} is given the incident once the driver has it. */
  void arm(Consumer<Incident> inATrial) {
    afterVerdict("halt", () -> halt(inATrial));
    if (executor.settings.halts) {
      afterVerdict("stopper", this::stopTasks);
    }
    // Ends the process whatever has become of the other thread.
    long longest = Math.max(executor.settings.haltDeadline, executor.settings.drainTimeout);
    afterVerdict("deadline", () -> exitAt(executor.verdict.reachedAt() + longest));
    if (longest > executor.settings.haltDeadline) {
      afterVerdict(
          "deadline-without-drain",
          () -> {
            if (!Threads.await(
                drain.begun, executor.verdict.reachedAt() + executor.settings.haltDeadline)) {
              exitAt(0);
            }
          });
    }
  }

  private void halt(Consumer<Incident> inATrial) {
    long start = executor.verdict.reachedAt();
    try {
      // 1. The gate has held the tasks since the verdict, and the stopper is stopping them.
      executor.verdict.awaitCode(start + executor.settings.evidenceTime * 2 / 3);
      // 2. Say so on stderr.
      Future<@Nullable Boolean> line = haltMessages.announce(evidence.outline(executor.verdict));
      // 3. Gather the evidence.

      Incident incident = evidence.gather(executor.verdict, start + executor.settings.evidenceTime);
      incident.drain =
          Background.resultBy(
              Background.start(drain::offer), start + 2 * executor.settings.evidenceTime);
      incident.halted = executor.settings.halts;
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
      } else if (!executor.settings.halts) {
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
    if (executor.verdict.detection() == Detection.HANG
        || executor.verdict.detection() == Detection.STALL) {
      // Any task may be the one that is stuck.
      stopper.stopEveryTask();
    }
    stopper.run();
  }

  private void exitAt(long time) {
    if (executor.settings.halts) {
      try {
        coreDump.await(executor.verdict.reachedAt());
      } finally {
        exit.at(time, Incident.EXIT_CODE);
      }
    }
  }

  private void afterVerdict(String thread, Runnable work) {
    Threads.start(
        thread,
        () -> {
          if (executor.verdict.await()) {
            work.run();
          }
        });
  }
}
