package io.gpuguard.executor;

import io.gpuguard.config.Settings;
import io.gpuguard.executor.evidence.Evidence;
import io.gpuguard.executor.evidence.WorkerFault;
import io.gpuguard.incident.Incident;
import io.gpuguard.support.Background;
import io.gpuguard.support.Threads;
import org.apache.spark.api.plugin.PluginContext;

/** Reports a Python worker's dead context. The worker ends by itself, and this JVM goes on. */
final class WorkerIncidents {
  private final Settings settings;
  private final PluginContext driver;
  private final Evidence evidence;
  private final LastWords lastWords;

  WorkerIncidents(Settings settings, PluginContext driver, Evidence evidence) {
    this.settings = settings;
    this.driver = driver;
    this.evidence = evidence;
    lastWords = new LastWords(settings);
  }

  /** Waits for the driver, so that it can withhold the GPU before Spark retries the task. */
  void report(WorkerFault fault) {
    long start = Threads.now();
    long fifth = settings.haltDeadline / 5;
    Incident incident = evidence.gather(fault, settings.halts, start + fifth);
    if (!Background.succeeds(
        Background.start(() -> (Boolean) driver.ask(incident)), start + 3 * fifth)) {
      Threads.start("helper", () -> lastWords.printUnrecorded(incident));
    }
  }
}
