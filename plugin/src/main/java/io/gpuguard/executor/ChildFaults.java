package io.gpuguard.executor;

import io.gpuguard.child.Children;
import io.gpuguard.protocol.BatchNote;
import io.gpuguard.record.Incident;
import org.apache.spark.BarrierTaskContext;
import org.apache.spark.TaskContext;

/**
 * Reports the faults of processes under the executor, and halts it for those that any task may have
 * used.
 */
final class ChildFaults implements Children.Executor {
  private final boolean halts;
  private final RunningTasks tasks;
  private final Verdict verdict;
  private final TaskStopper stopper;
  private final IncidentReporter reports;

  ChildFaults(
      boolean halts,
      RunningTasks tasks,
      Verdict verdict,
      TaskStopper stopper,
      IncidentReporter reports) {
    this.halts = halts;
    this.tasks = tasks;
    this.verdict = verdict;
    this.stopper = stopper;
    this.reports = reports;
  }

  @Override
  public boolean isRunning(long taskId) {
    return tasks.has(taskId);
  }

  @Override
  public boolean runsAnotherTaskThan(long taskId) {
    // A barrier stage's ranks fail together, so none of them can keep a wrong result.
    int barrier =
        tasks
            .find(taskId)
            .map(task -> task.context)
            .filter(BarrierTaskContext.class::isInstance)
            .map(TaskContext::stageId)
            .orElse(-1);
    return tasks.latestFirst().stream()
        .anyMatch(
            task -> task.context.taskAttemptId() != taskId && task.context.stageId() != barrier);
  }

  @Override
  public void beginHalt() {
    stopper.stopEveryTask();
    verdict.reachInAProgram();
  }

  @Override
  public boolean tasksAreStopped() {
    return stopper.hasStoppedAll();
  }

  @Override
  public Incident report(Incident found) {
    if (found.program == null) {
      return reports.ofAWorker(found);
    } else if (!halts) {
      Verdict finding = new Verdict();
      finding.reachInAProgram();
      finding.describeProgram(found);
      return reports.of(finding);
    }
    // The halt reports it.
    verdict.describeProgram(found);
    return found;
  }

  @Override
  public void gpuWorksAgain(String incidentId) {
    reports.gpuWorksAgain(incidentId);
  }

  @Override
  public void tell(BatchNote note, long taskId) {
    tasks
        .find(taskId)
        .ifPresent(
            task -> {
              note.stage = task.context.stageId();
              reports.tell(note);
            });
  }
}
