package io.gpuguard.executor;

import io.gpuguard.child.Children;
import io.gpuguard.protocol.Acknowledgement;
import io.gpuguard.protocol.IncidentReport;
import io.gpuguard.protocol.Question;
import io.gpuguard.record.Detection;
import io.gpuguard.record.Incident;
import io.gpuguard.support.Background;
import io.gpuguard.support.Threads;
import io.gpuguard.task.Failure;
import java.util.function.LongFunction;
import org.jspecify.annotations.Nullable;

/**
 * Sends incidents to the driver, and waits for its answer so that the driver can act before Spark
 * retries a task. The fault of a program that any task may have used is left to the {@link Halt} to
 * report.
 */
final class IncidentReporter implements Children.Executor {
  final HaltMessages messages;
  private final ThisExecutor executor;

  IncidentReporter(ThisExecutor executor) {
    this.executor = executor;
    messages = new HaltMessages(executor.settings.terminationLog);
  }

  @Override
  public void beginHalt() {
    executor.stopper.stopEveryTask();
    executor.verdict.reachForAProgram();
  }

  @Override
  public void describeHalt(Incident found) {
    executor.verdict.setProgramIncident(found);
  }

  @Override
  public boolean tasksAreStopped() {
    return executor.stopper.hasStoppedAll();
  }

  /** Reports a fault in a child process, without halting. */
  @Override
  public Incident report(Incident found) {
    if (found.program == null) {
      return send(deadline -> executor.evidence.gatherForAWorker(found, deadline));
    }
    Verdict finding = new Verdict();
    finding.reachForAProgram();
    finding.setProgramIncident(found);
    return of(finding);
  }

  /** Reports an incident without halting. The code is 0 if there is none. */
  void of(Detection detection, int code, Failure failure) {
    Verdict finding = new Verdict();
    finding.reach(detection, code, failure);
    of(finding);
  }

  Incident of(Verdict finding) {
    return send(deadline -> executor.evidence.gather(finding, deadline));
  }

  private Incident send(LongFunction<Incident> gatherBy) {
    long start = Threads.now();
    Incident incident = gatherBy.apply(start + executor.settings.evidenceTime);
    IncidentReport.Receipt receipt = tellDriver(new IncidentReport(incident), start);
    if (receipt == null || !receipt.recorded) {
      Threads.start("helper", () -> messages.printUnrecorded(incident));
    }
    return incident;
  }

  /** Null unless the driver answers in time. */
  IncidentReport.@Nullable Receipt tellDriver(IncidentReport report, long foundAt) {
    long left = foundAt + executor.settings.answerTime - Threads.now();
    return Background.within(left, () -> executor.driver.ask(report));
  }

  /** Waits for the driver, so that the news is there before its task's stage ends. */
  @Override
  public void tell(Question<Acknowledgement> news) {
    Background.within(executor.settings.answerTime, () -> executor.driver.ask(news));
  }
}
