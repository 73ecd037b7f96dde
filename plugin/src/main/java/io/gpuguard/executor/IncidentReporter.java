package io.gpuguard.executor;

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
 * retries a task.
 */
final class IncidentReporter {
  final HaltMessages messages;
  private final ThisExecutor executor;

  IncidentReporter(ThisExecutor executor) {
    this.executor = executor;
    messages = new HaltMessages(executor.settings.terminationLog);
  }

  /** Reports a fault in a Python worker or its descendant, without halting. */
  Incident ofAWorker(Incident found) {
    return send(deadline -> executor.evidence.gatherForAWorker(found, deadline));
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
  void tell(Question<Acknowledgement> news) {
    Background.within(executor.settings.answerTime, () -> executor.driver.ask(news));
  }
}
