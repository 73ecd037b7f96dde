package io.gpuguard.driver;

import io.gpuguard.config.Settings;
import io.gpuguard.protocol.DriverLink;
import io.gpuguard.record.Text;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.NodeNameStep;
import io.gpuguard.support.BestEffort;
import java.io.Serializable;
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

  private volatile @Nullable DriverGuard guard;

  @Override
  public Map<String, String> init(SparkContext spark, PluginContext context) {
    // A bad setting is the only failure that stops the application, because a typo must not turn
    // the protection off unnoticed.
    Settings settings = new Settings(context.conf());
    Features features = new Features();
    if (settings.hostsArePods) {
      features.install(Feature.NODE_NAMES, () -> NodeNameStep.addTo(context.conf()));
    }
    SparkLimits limits = new SparkLimits(context.conf(), spark.version(), settings);
    new BestEffort("could not check this application's settings")
        .run(
            () -> {
              List<String> warnings = settings.unknownKeyWarnings();
              warnings.addAll(limits.raiseAtStart());
              warnings.addAll(limits.warnings());
              warnings.forEach(
                  warning -> LOG.warn("spark-gpu-guard: {}", Text.line(warning, 1024)));
            });
    new BestEffort(
            "could not start on the driver. A halt is a plain exit, and Spark charges its tasks")
        .run(
            () -> {
              DriverGuard starting =
                  new DriverGuard(new ThisDriver(spark, context, settings, features, limits));
              starting.start();
              guard = starting;
            });

    return Collections.emptyMap();
  }

  @Override
  public @Nullable Object receive(Object message) {
    DriverGuard current = guard;
    Serializable answer = current == null ? null : current.answer(message);
    return answer == null ? null : DriverLink.pack(answer);
  }

  @Override
  public void shutdown() {
    if (guard != null) {
      guard.stop();
    }
  }
}
