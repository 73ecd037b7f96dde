package io.gpuguard.executor;

import io.gpuguard.support.Threads;
import io.gpuguard.task.Failure;
import io.gpuguard.task.RunningTask;
import io.gpuguard.task.TaskState;
import org.apache.spark.TaskContext;

/**
 * After the verdict, blocks every task that starts, ends or sends data out of the executor. It
 * allocates nothing to hold a task, so it works on a full heap.
 */
final class Gate {
  private final ThisExecutor executor;

  /** Under action=log it holds nothing. */
  Gate(ThisExecutor executor) {
    this.executor = executor;

    // Loads the class now.
    TaskState.RUNNING.after(TaskState.Event.THREAD_STOPPED);
  }

  /** Never returns once the gate is closed. */
  void pass() {
    if (executor.isHalting()) {
      RunningTask task = executor.tasks.current();
      if (task != null) {
        task.on(TaskState.Event.THREAD_STOPPED);
      }
      hold();
    }
  }

  /** The same on any thread of this task, such as the one that feeds its Python worker. */
  void pass(TaskContext context) {
    if (executor.isHalting()) {
      executor.tasks.find(context.taskAttemptId()).ifPresent(task -> task.on(TaskState.Event.STOP));
    }
    pass();
  }

  /** The same after a failure. If that was fatal, the job's other tasks stop with this one. */
  void passAfter(Failure failure) {
    // A task that failed before it began has no job here yet.
    if (failure.provesContextDead() && executor.isHalting() && failure.task != null) {
      executor.stopper.metTheFault(failure.task.thread);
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
    if (executor.isHalting()) {
      // The task is found by its id, because a Python rank reaches a barrier on another thread.
      executor.tasks.find(context.taskAttemptId()).ifPresent(executor.stopper::awaitLeave);
      if (!executor.tasks.has(context.taskAttemptId())) {
        hold();
      }
    }
  }

  /** The same for a task's success, after which nothing stops the task. */
  void passToSucceed(RunningTask task) {
    if (executor.isHalting()) {
      executor.stopper.awaitLeave(task);
      if (task.on(TaskState.Event.SUCCEED) != TaskState.SUCCEEDED) {
        hold();
      }
    }
  }
}
