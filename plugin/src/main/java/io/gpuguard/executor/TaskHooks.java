package io.gpuguard.executor;

import io.gpuguard.child.Children;
import io.gpuguard.device.ErrorStreak;
import io.gpuguard.record.Gpu;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.InputFiles;
import io.gpuguard.spark.Introspection;
import io.gpuguard.support.BestEffort;
import io.gpuguard.task.Failure;
import io.gpuguard.task.RunningTask;
import java.util.List;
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

  private final Gate gate;
  private final SuspectIsolation admission;
  private final ContextCheck check;
  private final DeviceCheck device;
  private final Children children;
  private final ErrorStreak streak;
  private final ThisExecutor executor;
  private final ResultChecks resultChecks;
  private final FailureExplainer explainer;
  private final BestEffort examining = new BestEffort("could not examine a task's failure");

  TaskHooks(
      ThisExecutor executor,
      ResultChecks resultChecks,
      Gate gate,
      ContextCheck check,
      DeviceCheck device,
      Children children) {
    this.executor = executor;
    explainer = new FailureExplainer(executor, children);
    this.resultChecks = resultChecks;
    this.gate = gate;
    admission = new SuspectIsolation(executor.settings, executor.driver);
    this.check = check;
    this.device = device;
    this.children = children;

    streak = new ErrorStreak(executor.settings.maxConsecutiveErrors);
  }

  void started(TaskContext context) {
    admission.enter(context);
    // This comes before the task is listed, so that a task held at its start gets no strike.
    gate.pass();
    examining.run(() -> children.beforeTask());
    if (!executor.tasks.anyStarted()) {
      executor.features.install(
          Feature.UNSTARTED_TASKS, () -> Introspection.checkThreadName(context));
    }
    RunningTask task = new RunningTask(context, inputOfThisThread());
    executor.tasks.started(task);
    // A halt that began meanwhile may not have seen this task, and would not stop it.
    gate.pass();
    // Only a listener sees the throwable behind a kill, a fetch failure or an unserialisable one.
    TaskFailureListener listener =
        (failed, thrown) ->
            thenPassGate(
                () -> {
                  Failure failure = new Failure(thrown, task);
                  task.failed(failure, inputOfThisThread());
                  examine(failure);
                  explainer.explain(thrown, task);
                });
    context.addTaskFailureListener(listener);
    resultChecks.guard(context);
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
    thenPassGate(
        () -> {
          RunningTask task = executor.tasks.current();
          Failure failure = new Failure(thrownIn(reason), task);
          examine(failure);
          Failure heard = task == null ? null : task.failure();
          Failure fullest = heard != null ? heard : failure;
          if (!(reason instanceof ExceptionFailure)) {
            return;
          } else if (streak.failed(fullest.shows, fullest.code)) {
            check.endOfStreak(fullest);
            // Under action=log, tasks go on failing on a dead context that a halt would have
            // replaced.
          } else if (task != null && !check.hasVerdict()) {
            long id = task.context.taskAttemptId();
            boolean ownContext = check.seesAContext();
            boolean hadAnIncident = children.explanation(id) != null;
            List<Gpu> used = ownContext || hadAnIncident ? null : children.gpusUsedBy(id);
            device.afterFailure(
                fullest,
                task,
                ownContext || hadAnIncident || (used != null && !used.isEmpty()),
                used);
          }
        });
    ended();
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
    check.ofFailure(failure);
    if (failure.provesContextDead()) {
      gate.holdForTheFault(failure);
    }
    gate.pass();
    if (failure.task != null) {
      children.afterFailure(failure.task.context.taskAttemptId());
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
