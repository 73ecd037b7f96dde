package io.gpuguard.executor;

import io.gpuguard.config.Settings;
import io.gpuguard.protocol.BatchNote;
import io.gpuguard.protocol.DriverLink;
import io.gpuguard.protocol.GpuWorksAgain;
import io.gpuguard.protocol.IncidentReport;
import io.gpuguard.record.Detection;
import io.gpuguard.record.Incident;
import io.gpuguard.support.Background;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Threads;
import io.gpuguard.task.Failure;
import java.util.function.LongFunction;
import org.jspecify.annotations.Nullable;

/**
 * Sends incidents to the driver, and waits for its answer so that the driver can act before Spark
 * retries a task.
 */
final class IncidentReporter {
  private final Settings settings;
  private final DriverLink driver;
  private final Evidence evidence;
  private final HaltMessages haltMessages;
  private final BestEffort telling =
      new BestEffort("could not tell the driver what followed an incident");

  IncidentReporter(Settings settings, DriverLink driver, Evidence evidence) {
    this.settings = settings;
    this.driver = driver;
    this.evidence = evidence;
    haltMessages = new HaltMessages(settings);
  }

  /** Reports a fault in a Python worker or its descendant, without halting. */
  Incident ofAWorker(Incident found) {
    return send(deadline -> evidence.gatherForAWorker(found, deadline));
  }

  /** Reports an incident without halting. The code is 0 if there is none. */
  void of(Detection detection, int code, Failure failure) {
    Verdict finding = new Verdict();
    finding.reach(detection, code, failure);
    of(finding);
  }

  Incident of(Verdict finding) {
    return send(deadline -> evidence.gather(finding, deadline));
  }

  private Incident send(LongFunction<Incident> gatherBy) {
    long start = Threads.now();
    Incident incident = gatherBy.apply(start + settings.evidenceTime);
    IncidentReport.Receipt receipt = tellDriver(new IncidentReport(incident), start);
    if (receipt == null || !receipt.recorded) {
      Threads.start("helper", () -> haltMessages.printUnrecorded(incident));
    }
    return incident;
  }

  /** Null unless the driver answers in time. */
  IncidentReport.@Nullable Receipt tellDriver(IncidentReport report, long foundAt) {
    return Background.resultBy(
        Background.start(() -> driver.ask(report)), foundAt + settings.answerTime);
  }

  /** Waits for the driver, so that the note is there before its stage ends. */
  void tell(BatchNote note) {
    Background.resultBy(
        Background.start(() -> driver.ask(note)), Threads.now() + settings.answerTime);
  }

  /** For action=log. It doesn't wait for the driver. */
  void gpuWorksAgain(String incidentId) {
    Threads.start("helper", () -> telling.run(() -> driver.ask(new GpuWorksAgain(incidentId))));
  }
}
