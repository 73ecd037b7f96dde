package io.gpuguard.child;

import io.gpuguard.child.ChildState.Event;
import io.gpuguard.config.Settings;
import io.gpuguard.device.CudaCode;
import io.gpuguard.shim.DriverLog;
import io.gpuguard.shim.ProcessRecords;
import java.util.Collection;
import java.util.HashMap;
import java.util.Map;
import java.util.function.LongPredicate;

/**
 * Reads events from the processes' records, and acts as each process changes its {@link
 * ChildState}. It has no thread and no clock.
 */
final class Supervisor {
  /**
   * How long a failing call's code and its GPU's name may take, and how long its Python stack may.
   */
  static final long CODE_MILLIS = 500;

  /**
   * The probe can find the code while a failing call is between its two log lines. If the second
   * has not come by then, the call has got away. This is short, because its process runs on.
   */
  static final long SECOND_LINE_MILLIS = 50;

  /** What is done about a process. */
  interface Actions {

    void stopItsUsers(ProcessRecord process);

    /**
     * Called at each look until the process is reported, so that its failing call can go on to log
     * its code.
     */
    void letItGoOn(ProcessRecord process);

    void report(ProcessRecord process);

    /** Called at each look from then on, for as long as the process lives. */
    void end(ProcessRecord process);

    void forget(ProcessRecord process);
  }

  private final Settings settings;
  private final Actions actions;
  private final LongPredicate isRunning;

  Supervisor(Settings settings, LongPredicate isRunning, Actions actions) {
    this.isRunning = isRunning;
    this.settings = settings;
    this.actions = actions;
  }

  /**
   * Returns whether a fault is still waiting for its incident.
   *
   * @param failedTask a task that has just failed, or {@link ProcessRecords#NO_TASK}
   */
  boolean look(Collection<ProcessRecord> processes, long failedTask, long now) {
    // All of these come first, because a report takes a while.
    for (ProcessRecord process : processes) {
      if (process.hasFaulted || isHung(process)) {
        on(Event.FAULT, process, now);
      }
    }
    // A task may get over any number of crashes, so only its latest keeps its record.
    Map<Long, Long> latestCrash = new HashMap<>();
    processes.stream()
        .filter(Supervisor::isACrashedChild)
        .forEach(process -> latestCrash.merge(process.task, process.serial, Math::max));
    for (ProcessRecord process : processes) {
      if (isACrashedChild(process)
          && latestCrash.getOrDefault(process.task, 0L) != process.serial) {
        on(Event.TASK_OVER, process, now);
        on(Event.EXIT, process, now);
      } else {
        follow(process, failedTask, now);
      }
    }
    return processes.stream().anyMatch(process -> process.notes.state == ChildState.FAULTED);
  }

  private static boolean isACrashedChild(ProcessRecord process) {
    return process.is("signal")
        && !process.isAlive
        && !process.hasFaulted
        && !process.isAWorker()
        && process.task != ProcessRecords.NO_TASK;
  }

  private boolean isHung(ProcessRecord process) {
    return settings.stallTimeout > 0 && process.number("result_waited") >= settings.stallTimeout;
  }

  private void follow(ProcessRecord process, long failedTask, long now) {
    boolean hasATask = process.task != ProcessRecords.NO_TASK;
    boolean taskFailed = hasATask && process.task == failedTask;
    // A runtime such as a JVM may yet handle the signal, and then clears it.
    if ((process.is("signal") && (taskFailed || !process.isAlive))
        || (taskFailed && CudaCode.barsAStart((int) process.number("start_error")))) {
      on(Event.CRASH, process, now);
    }
    if (taskFailed
        || (!hasATask
            && (process.isAWorker()
                || process.worker == ProcessRecords.UNDER_AN_UNHOOKED_WORKER))) {
      on(Event.TASK_FAILED, process, now);
    }
    boolean taskIsRunning = hasATask && isRunning.test(process.task);
    if (!taskIsRunning) {
      on(Event.TASK_OVER, process, now);
    }
    ProcessRecord.Notes notes = process.notes;
    if (notes.state == ChildState.FAULTED) {
      actions.letItGoOn(process);
      if (process.code != 0 && process.log() == DriverLog.State.NO_CODE) {
        notes.secondLineDueAt = Math.min(notes.secondLineDueAt, now + SECOND_LINE_MILLIS);
      }
      if (isDescribed(process, now) || now - notes.faultedAt >= CODE_MILLIS) {
        on(Event.DESCRIBED, process, now);
      }
    }
    if (notes.state == ChildState.REPORTED && process.isAlive) {
      actions.end(process);
    }
    // A worker's record says which GPUs its task has used, so it stays for as long as that task
    // does.
    if (!process.isAlive && !(process.isAWorker() && taskIsRunning)) {
      on(Event.EXIT, process, now);
    }
  }

  private static boolean isDescribed(ProcessRecord process, long now) {
    // With no error log, a process that is left running may be sending wrong rows.
    boolean aStackMayCome =
        process.holdsFailingCalls()
            && process.is("runs_python")
            && process.worker != ProcessRecords.UNDER_THE_JVM
            && !process.is("has_left_its_detail")
            && !(process.isAWorker() && process.task == ProcessRecords.NO_TASK);
    boolean aLineMayCome =
        process.holds
            && process.log() == DriverLog.State.NO_CODE
            && now < process.notes.secondLineDueAt;
    return !process.isAlive
        || !process.hasFaulted
        || (process.code != 0
            && process.is("has_looked_for_gpus")
            && !aStackMayCome
            && !aLineMayCome);
  }

  private void on(Event event, ProcessRecord process, long now) {
    ChildState after = process.notes.state.after(event);
    if (after == process.notes.state) {
      return;
    }
    process.notes.state = after;
    if (after == ChildState.FAULTED) {
      process.notes.faultedAt = now;
      actions.stopItsUsers(process);
    } else if (after == ChildState.REPORTED) {
      actions.report(process);
    } else if (after == ChildState.GONE) {
      actions.forget(process);
    }
  }
}
