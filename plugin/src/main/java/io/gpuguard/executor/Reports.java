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
import org.jspecify.annotations.Nullable;

/** Takes incidents to the driver, and waits so that it can act before Spark retries a task. */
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

  /** This and the next halt nothing. */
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
    Incident incident = gatherBy.apply(start + settings.evidenceTime);
    if (tellDriver(incident, start) == null) {
      Threads.start("helper", () -> lastWords.printUnrecorded(incident));
    }
  }

  /** Returns the driver's answer, or null unless it has recorded the incident in time. */
  @Nullable Object tellDriver(Incident incident, long foundAt) {
    Object answer =
        Background.resultBy(
            Background.start(() -> driver.ask(incident)), foundAt + settings.answerTime);
    return Boolean.FALSE.equals(answer) ? null : answer;
  }
}
