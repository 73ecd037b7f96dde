package io.gpuguard.driver;

import io.gpuguard.config.Settings;
import io.gpuguard.incident.ExecutorStatus;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Text;
import io.gpuguard.support.Optionally;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import org.apache.spark.SparkContext;
import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.PluginContext;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The driver's half. Internal to the plugin. */
public final class GuardDriverPlugin implements DriverPlugin {
  private static final Logger LOG = LoggerFactory.getLogger(GuardDriverPlugin.class);

  private volatile @Nullable Supervisor supervisor;

  @Override
  public Map<String, String> init(SparkContext spark, PluginContext context) {
    // The one failure that stops the application: a typo must not disarm the guard unnoticed.
    Settings settings = new Settings(context.conf());
    SparkLimits limits = new SparkLimits(context.conf(), spark.version());
    new Optionally("could not check this application's settings")
        .run(
            () -> {
              List<String> warnings = Settings.unknownKeyWarnings(context.conf());
              warnings.addAll(limits.warnings(settings));
              warnings.forEach(
                  warning -> LOG.warn("spark-gpu-guard: {}", Text.line(warning, 1024)));
            });
    new Optionally(
            "could not start on the driver. A halt is a plain exit, and Spark charges its tasks")
        .run(
            () -> {
              Supervisor starting =
                  new Supervisor(
                      spark,
                      settings,
                      context.metricRegistry(),
                      settings.halts ? limits.budgetReminder() : "");
              starting.start();
              supervisor = starting;
            });
    return Collections.emptyMap();
  }

  /** Answers with JDK types: an executor's RPC layer can't see classes from {@code --jars}. */
  @Override
  public @Nullable Object receive(Object message) {
    Supervisor current = supervisor;
    if (current != null && message instanceof Incident) {
      return current.incident((Incident) message);
    }
    boolean parked =
        current != null
            && message instanceof ExecutorStatus
            && current.status((ExecutorStatus) message);
    return parked && ((ExecutorStatus) message).wantsAnswer ? true : null;
  }

  @Override
  public void shutdown() {
    if (supervisor != null) {
      supervisor.stop();
    }
  }
}
