package io.gpuguard.executor;

import io.gpuguard.child.Children;
import io.gpuguard.protocol.BatchNote;
import io.gpuguard.record.Incident;
import io.gpuguard.task.TaskStopper;
import org.apache.spark.BarrierTaskContext;
import org.apache.spark.TaskContext;

/**
 * Reports the faults of processes under the executor, and halts it for those that any task may have
 * used.
 */
final class ChildFaults implements Children.Executor {

  private final ThisExecutor executor;
  private final TaskStopper stopper;
  private final IncidentReporter reports;

  ChildFaults(ThisExecutor executor, TaskStopper stopper, IncidentReporter reports) {
    this.executor = executor;

    this.stopper = stopper;
    this.reports = reports;
  }

  @Override
  public boolean isRunning(long taskId) {
    return executor.tasks.has(taskId);
  }

  @Override
  public boolean runsAnotherTaskThan(long taskId) {
    // A barrier stage's ranks fail together, so none of them can keep a wrong result.
    int barrier =
        executor
            .tasks
            .find(taskId)
            .map(task -> task.context)
            .filter(BarrierTaskContext.class::isInstance)
            .map(TaskContext::stageId)
            .orElse(-1);
    return executor.tasks.latestFirst().stream()
        .anyMatch(
            task -> task.context.taskAttemptId() != taskId && task.context.stageId() != barrier);
  }

  @Override
  public void beginHalt() {
    stopper.stopEveryTask();
    executor.verdict.reachInAProgram();
  }

  @Override
  public boolean tasksAreStopped() {
    return stopper.hasStoppedAll();
  }

  @Override
  public Incident report(Incident found) {
    if (found.program == null) {
      return reports.ofAWorker(found);
    } else if (!executor.settings.halts) {
      Verdict finding = new Verdict();
      finding.reachInAProgram();
      finding.describeProgram(found);
      return reports.of(finding);
    }
    // The halt reports it.
    executor.verdict.describeProgram(found);
    return found;
  }

  @Override
  public void gpuWorksAgain(String incidentId) {
    reports.gpuWorksAgain(incidentId);
  }

  @Override
  public void tell(BatchNote note, long taskId) {
    executor
        .tasks
        .find(taskId)
        .ifPresent(
            task -> {
              note.stage = task.context.stageId();
              reports.tell(note);
            });
  }
}
