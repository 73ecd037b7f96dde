package io.gpuguard.executor;

import io.gpuguard.device.ErrorStreak;
import io.gpuguard.record.Detection;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.InputFiles;
import io.gpuguard.spark.Introspection;
import io.gpuguard.support.BestEffort;
import io.gpuguard.task.Failure;
import io.gpuguard.task.RunningTask;
import org.apache.spark.ExceptionFailure;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskFailedReason;
import org.apache.spark.util.TaskFailureListener;
import org.jspecify.annotations.Nullable;

/**
 * The code that runs on a task's thread as it starts and ends. A healthy first attempt costs no
 * RPC, and one probe each time that data leaves the task.
 */
final class TaskHooks {

  final ResultChecks resultChecks;
  private final ThisExecutor executor;
  private final Gate gate;
  private final SuspectIsolation admission;
  private final DeviceCheck device;
  private final ErrorStreak streak;
  private final FailureExplainer explainer;
  private final BestEffort examining = new BestEffort("could not examine a task's failure");

  TaskHooks(ThisExecutor executor) {
    this.executor = executor;
    gate = executor.gate;
    resultChecks = new ResultChecks(executor);
    admission = new SuspectIsolation(executor.settings, executor.driver);
    device = new DeviceCheck(executor);
    explainer = new FailureExplainer(executor);
    streak = new ErrorStreak(executor.settings.maxConsecutiveErrors);
  }

  void started(TaskContext context) {
    admission.enter(context);
    // This comes before the task is listed, so that a task held at its start gets no strike.
    gate.pass();
    examining.run(executor.children::beforeTask);
    if (!executor.tasks.anyStarted()) {
      executor.features.install(
          Feature.UNSTARTED_TASKS, () -> Introspection.checkThreadName(context));
    }
    RunningTask task = new RunningTask(context, inputOfThisThread());
    executor.tasks.started(task);
    // A halt that began meanwhile may not have seen this task, and would not stop it.
    gate.pass();
    // Only a listener sees the throwable behind a kill, a fetch failure or an unserialisable one.
    TaskFailureListener listener = (failed, thrown) -> thenPassGate(() -> threw(task, thrown));
    context.addTaskFailureListener(listener);
    resultChecks.guard(context);
  }

  private void threw(RunningTask task, Throwable thrown) {
    Failure failure = new Failure(thrown, task);
    task.failed(failure, inputOfThisThread());
    examine(failure);
    explainer.explain(thrown, task);
  }

  private @Nullable Object inputOfThisThread() {
    return executor.features.get(Feature.INPUT_FILES, () -> InputFiles.noteOfThisThread());
  }

  void succeeded() {
    RunningTask task = executor.tasks.current();
    if (task != null) {
      task.finished = true;
      resultChecks.beforeSuccess(task);

    } else {
      gate.pass();
    }
    streak.succeeded();
    ended();
  }

  /** Only this hook sees a failure to deserialise the task or to serialise its result. */
  void failed(TaskFailedReason reason) {
    thenPassGate(() -> examineTheEnd(reason));
    ended();
  }

  private void examineTheEnd(TaskFailedReason reason) {
    RunningTask task = executor.tasks.current();
    Failure failure = new Failure(thrownIn(reason), task);
    examine(failure);
    Failure heard = task == null ? null : task.failure;
    Failure fullest = heard != null ? heard : failure;
    if (!(reason instanceof ExceptionFailure)) {
      return;
    } else if (streak.failed(fullest.shows, fullest.code)) {
      executor.verdict.reach(Detection.ERROR_STREAK, fullest.code, fullest);
    } else if (task != null && !executor.verdict.isReached()) {
      // After a verdict under action=log, tasks fail on a context that a halt would have replaced.
      device.afterFailure(fullest, task);
    }
  }

  private void ended() {
    executor.tasks.currentEnded();
    admission.leave();
  }

  private static @Nullable Throwable thrownIn(TaskFailedReason reason) {
    return reason instanceof ExceptionFailure && ((ExceptionFailure) reason).exception().isDefined()
        ? ((ExceptionFailure) reason).exception().get()
        : null;
  }

  private void examine(Failure failure) {
    executor.contexts.ofFailure(failure);
    gate.passAfter(failure);
    if (failure.task != null) {
      executor.children.afterFailure(failure.task.id);
    }
  }

  private void thenPassGate(BestEffort.Work work) {
    try {
      examining.run(work);
    } finally {
      gate.pass();
    }
  }
}
