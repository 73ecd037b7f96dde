package io.gpuguard.executor;

import io.gpuguard.support.Threads;
import org.apache.spark.TaskContext;

/**
 * After the verdict, blocks every task that starts, ends or sends data out of the executor. It
 * allocates nothing to hold a task, so it works on a full heap.
 */
final class Gate {
  private final Verdict verdict;
  private final boolean holds;
  private final RunningTasks tasks;
  private final TaskStopper stopper;

  /** Under action=log it holds nothing. */
  Gate(Verdict verdict, boolean holds, RunningTasks tasks, TaskStopper stopper) {
    this.tasks = tasks;
    this.verdict = verdict;
    this.holds = holds;
    this.stopper = stopper;
    // Loads the class now.
    TaskState.RUNNING.after(TaskState.Event.THREAD_STOPPED);
  }

  boolean isClosed() {
    return holds && verdict.isReached();
  }

  /** Never returns once the gate is closed. */
  void pass() {
    if (isClosed()) {
      RunningTask task = tasks.current();
      if (task != null) {
        task.on(TaskState.Event.THREAD_STOPPED);
      }
      hold();
    }
  }

  /** The same on any thread of this task, such as the one that feeds its Python worker. */
  void pass(TaskContext context) {
    if (isClosed()) {
      tasks.find(context.taskAttemptId()).ifPresent(task -> task.on(TaskState.Event.STOP));
    }
    pass();
  }

  /** The same for a task that has thrown a fatal error, whose job's other tasks stop with it. */
  void holdForTheFault(Failure failure) {
    // One that failed before it began has no job here yet.
    if (isClosed() && failure.task != null) {
      stopper.metTheFault(failure.task.thread);
    }
    pass();
  }

  private synchronized void hold() {
    while (true) {
      Threads.waitThroughInterrupts(this, 0);
    }
  }

  /** Once the gate is closed, returns only to a task that may finish. */
  void passIfAllowedToFinish(TaskContext context) {
    if (isClosed()) {
      // The task is found by its id, because a Python rank reaches a barrier on another thread.
      tasks.find(context.taskAttemptId()).ifPresent(stopper::awaitLeave);
      if (!tasks.has(context.taskAttemptId())) {
        hold();
      }
    }
  }

  /** The same for a task's success, after which nothing stops the task. */
  void passToSucceed(RunningTask task) {
    if (isClosed()) {
      stopper.awaitLeave(task);
      if (task.on(TaskState.Event.SUCCEED) != TaskState.SUCCEEDED) {
        hold();
      }
    }
  }
}
