package io.gpuguard.executor;

import io.gpuguard.detect.ErrorStreak;
import io.gpuguard.detect.Watchdog;
import io.gpuguard.executor.evidence.Failure;
import io.gpuguard.executor.evidence.RunningTask;
import io.gpuguard.executor.evidence.RunningTasks;
import io.gpuguard.executor.evidence.Verdict;
import io.gpuguard.incident.Detection;
import io.gpuguard.spark.ExecutorInternals;
import io.gpuguard.support.Optionally;
import org.apache.spark.ExceptionFailure;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskFailedReason;
import org.apache.spark.util.TaskFailureListener;
import org.jspecify.annotations.Nullable;

/** What happens on a task's thread. A healthy task pays for no CUDA call and no RPC. */
final class TaskHooks {
  private final Verdict verdict;
  private final Gate gate;
  private final Admission admission;
  private final RunningTasks tasks;
  private final @Nullable Watchdog watchdog;
  private final ErrorStreak streak;
  private final ExecutorInternals internals = new ExecutorInternals();
  private final Optionally examining = new Optionally("could not examine a task's failure");

  TaskHooks(
      Verdict verdict,
      Gate gate,
      Admission admission,
      RunningTasks tasks,
      @Nullable Watchdog watchdog,
      ErrorStreak streak) {
    this.verdict = verdict;
    this.gate = gate;
    this.admission = admission;
    this.tasks = tasks;
    this.watchdog = watchdog;
    this.streak = streak;
  }

  void started(TaskContext context) {
    admission.enter(context);
    // Before it is listed: a task held at its start is no suspect.
    gate.pass();
    RunningTask task = new RunningTask(context, internals.inputOfThisThread());
    tasks.started(task);
    // Only a listener sees the throwable behind a kill, a fetch failure or an unserialisable one.
    TaskFailureListener listener =
        (failed, thrown) ->
            thenPassGate(
                () -> {
                  Failure failure = new Failure(thrown, task);
                  task.failed(failure, internals.inputOfThisThread());
                  examine(failure);
                });
    context.addTaskFailureListener(listener);
  }

  void succeeded() {
    gate.pass();
    streak.succeeded();
    ended();
  }

  /** Only this hook sees a failure to deserialise the task or to serialise its result. */
  void failed(TaskFailedReason reason) {
    thenPassGate(
        () -> {
          RunningTask task = tasks.current();
          Failure failure = new Failure(thrownIn(reason), task);
          examine(failure);
          Failure heard = task == null ? null : task.failure();
          Failure fullest = heard != null ? heard : failure;
          if (reason instanceof ExceptionFailure && streak.failed(fullest.shows, fullest.code)) {
            verdict.reach(Detection.ERROR_STREAK, fullest.code, fullest);
          }
        });
    ended();
  }

  private void ended() {
    tasks.currentEnded();
    admission.leave();
  }

  private static @Nullable Throwable thrownIn(TaskFailedReason reason) {
    return reason instanceof ExceptionFailure && ((ExceptionFailure) reason).exception().isDefined()
        ? ((ExceptionFailure) reason).exception().get()
        : null;
  }

  private void examine(Failure failure) {
    if (failure.provesContextDead()) {
      verdict.reach(Detection.EXCEPTION, failure.code, failure);
    } else if (watchdog != null && !verdict.isReached()) {
      watchdog.check(code -> verdict.reach(Detection.PROBE, code, failure));
    }
    if (verdict.isReached()) {
      verdict.witness(failure);
    }
  }

  private void thenPassGate(Optionally.Work work) {
    try {
      examining.run(work);
    } finally {
      gate.pass();
    }
  }
}
