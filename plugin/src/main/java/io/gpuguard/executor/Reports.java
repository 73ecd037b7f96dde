package io.gpuguard.executor;

import io.gpuguard.config.Settings;
import io.gpuguard.executor.evidence.Evidence;
import io.gpuguard.executor.evidence.Failure;
import io.gpuguard.executor.evidence.Verdict;
import io.gpuguard.executor.evidence.WorkerFault;
import io.gpuguard.incident.Detection;
import io.gpuguard.incident.Incident;
import io.gpuguard.support.Background;
import io.gpuguard.support.Threads;
import java.util.function.LongFunction;
import org.apache.spark.api.plugin.PluginContext;

/** Incidents that halt nothing. Each waits for the driver, which can then act before a retry. */
final class Reports {
  private final Settings settings;
  private final PluginContext driver;
  private final Evidence evidence;
  private final LastWords lastWords;

  Reports(Settings settings, PluginContext driver, Evidence evidence) {
    this.settings = settings;
    this.driver = driver;
    this.evidence = evidence;
    lastWords = new LastWords(settings);
  }

  void of(WorkerFault fault) {
    send(deadline -> evidence.gather(fault, settings.halts, deadline));
  }

  /** The code is 0 if there is none. */
  void of(Detection detection, int code, Failure failure) {
    Verdict finding = new Verdict();
    finding.reach(detection, code, failure);
    send(deadline -> evidence.gather(finding, deadline));
  }

  private void send(LongFunction<Incident> gatherBy) {
    long start = Threads.now();
    long fifth = settings.haltDeadline / 5;
    Incident incident = gatherBy.apply(start + fifth);
    if (!Background.succeeds(
        Background.start(() -> (Boolean) driver.ask(incident)), start + 3 * fifth)) {
      Threads.start("helper", () -> lastWords.printUnrecorded(incident));
    }
  }
}
