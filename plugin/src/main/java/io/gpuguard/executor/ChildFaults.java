package io.gpuguard.executor;

import io.gpuguard.child.Children;
import io.gpuguard.protocol.Acknowledgement;
import io.gpuguard.protocol.Question;
import io.gpuguard.record.Incident;

/**
 * Reports the faults of processes under the executor, and halts it for those that any task may have
 * used.
 */
final class ChildFaults implements Children.Executor {
  private final ThisExecutor executor;

  ChildFaults(ThisExecutor executor) {
    this.executor = executor;
  }

  @Override
  public void beginHalt() {
    executor.stopper.stopEveryTask();
    executor.verdict.reachInAProgram();
  }

  @Override
  public void describeHalt(Incident found) {
    executor.verdict.describeProgram(found);
  }

  @Override
  public boolean tasksAreStopped() {
    return executor.stopper.hasStoppedAll();
  }

  @Override
  public Incident report(Incident found) {
    if (found.program == null) {
      return executor.reports.ofAWorker(found);
    }
    Verdict finding = new Verdict();
    finding.reachInAProgram();
    finding.describeProgram(found);
    return executor.reports.of(finding);
  }

  @Override
  public void tell(Question<Acknowledgement> news) {
    executor.reports.tell(news);
  }
}
