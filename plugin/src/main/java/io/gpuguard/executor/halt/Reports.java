package io.gpuguard.executor.halt;

import io.gpuguard.config.Settings;
import io.gpuguard.executor.evidence.Evidence;
import io.gpuguard.executor.evidence.Failure;
import io.gpuguard.executor.evidence.Verdict;
import io.gpuguard.executor.evidence.WorkerFault;
import io.gpuguard.incident.Detection;
import io.gpuguard.incident.Incident;
import io.gpuguard.protocol.DriverLink;
import io.gpuguard.protocol.GpuWorksAgain;
import io.gpuguard.protocol.IncidentReport;
import io.gpuguard.support.Background;
import io.gpuguard.support.Optionally;
import io.gpuguard.support.Threads;
import java.util.Collections;
import java.util.List;
import java.util.function.LongFunction;
import org.jspecify.annotations.Nullable;

/** Takes incidents to the driver, and waits so that it can act before Spark retries a task. */
public final class Reports {
  private final Settings settings;
  private final DriverLink driver;
  private final Evidence evidence;
  private final LastWords lastWords;
  private final Optionally telling =
      new Optionally("could not tell the driver what followed an incident");

  public Reports(Settings settings, DriverLink driver, Evidence evidence) {
    this.settings = settings;
    this.driver = driver;
    this.evidence = evidence;
    lastWords = new LastWords(settings);
  }

  /** Reports a fault in a Python worker or another child, without halting. */
  public Incident of(WorkerFault fault, @Nullable String stall) {
    return send(deadline -> evidence.gather(fault, stall, settings.halts, deadline));
  }

  /** Reports an incident without halting. The code is 0 if there is none. */
  public void of(Detection detection, int code, Failure failure) {
    Verdict finding = new Verdict();
    finding.reach(detection, code, failure);
    send(deadline -> evidence.gather(finding, deadline));
  }

  private Incident send(LongFunction<Incident> gatherBy) {
    long start = Threads.now();
    Incident incident = gatherBy.apply(start + settings.evidenceTime);
    IncidentReport.Receipt receipt = tellDriver(incident, Collections.emptyList(), start);
    if (receipt == null || !receipt.recorded) {
      Threads.start("helper", () -> lastWords.printUnrecorded(incident));
    }
    return incident;
  }

  /** Null unless the driver answers in time. */
  IncidentReport.@Nullable Receipt tellDriver(
      Incident incident, List<String> blocks, long foundAt) {
    IncidentReport report = new IncidentReport(incident);
    report.blocks.addAll(blocks);
    return Background.resultBy(
        Background.start(() -> driver.ask(report)), foundAt + settings.answerTime);
  }

  /** For a trial. It doesn't wait for the driver. */
  public void gpuWorksAgain(String incidentId) {
    Threads.start("helper", () -> telling.run(() -> driver.ask(new GpuWorksAgain(incidentId))));
  }
}
