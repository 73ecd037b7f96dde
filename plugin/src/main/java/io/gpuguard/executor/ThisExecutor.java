package io.gpuguard.executor;

import io.gpuguard.config.Settings;
import io.gpuguard.device.Assignment;
import io.gpuguard.device.GpuIdentity;
import io.gpuguard.device.GpuMonitor;
import io.gpuguard.device.Watchdog;
import io.gpuguard.protocol.DriverLink;
import io.gpuguard.record.Detection;
import io.gpuguard.shim.Cuda;
import io.gpuguard.shim.Shim;
import io.gpuguard.spark.ExecutorHome;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.Introspection;
import io.gpuguard.task.RunningTasks;
import java.io.IOException;
import java.util.Objects;
import org.apache.commons.lang3.StringUtils;
import org.apache.spark.SparkConf;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.resource.ResourceInformation;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** What all of the executor's parts work with. */
final class ThisExecutor {
  private static final Logger LOG = LoggerFactory.getLogger(ThisExecutor.class);

  final SparkConf conf;
  final String id;
  final String host;
  final Settings settings;
  final DriverLink driver;
  final Features features = new Features();
  final Verdict verdict = new Verdict();
  final RunningTasks tasks = new RunningTasks();
  final GpuIdentity identity;
  final GpuMonitor monitor;

  /** Both are null if the shim could not be loaded. */
  final @Nullable Shim shim;

  final @Nullable Watchdog watchdog;
  @Nullable String whyNoShim;

  ThisExecutor(PluginContext context) {
    conf = context.conf();
    id = context.executorID();
    settings = new Settings(conf);
    driver = DriverLink.through(context);
    host = hostOf(context);
    ResourceInformation gpus =
        context.resources().get(conf.get("spark.rapids.gpu.resourceName", "gpu"));
    identity =
        new GpuIdentity(
            new Assignment(gpus == null ? new String[0] : gpus.addresses(), System.getenv()));
    shim = loadShim();
    watchdog = shim == null ? null : newWatchdog(shim.cuda);
    monitor =
        new GpuMonitor(
            identity,
            shim == null ? null : shim.nvml,
            watchdog == null ? () -> {} : watchdog::wake,
            () -> verdict.reach(Detection.NVML, 0, null));
  }

  /** Never under action=log, where a verdict changes nothing. It allocates nothing. */
  boolean isHalting() {
    return settings.halts && verdict.isReached();
  }

  private String hostOf(PluginContext context) {
    String node = StringUtils.trimToNull(System.getenv(Introspection.HOST_VARIABLE));
    if (node != null || id.equals("driver")) {
      return node != null ? node : context.hostname();
    }
    String sparks = features.get(Feature.HOST_NAMES, () -> ExecutorHome.host());
    return sparks != null ? sparks : Objects.toString(System.getenv("HOSTNAME"), "unknown");
  }

  private @Nullable Shim loadShim() {
    try {
      return Shim.load(settings.nativeDir);
    } catch (IOException e) {
      whyNoShim = e.getMessage();
      LOG.warn("spark-gpu-guard can catch only cuDF's exceptions, because {}.", e.getMessage());
      return null;
    }
  }

  private Watchdog newWatchdog(Cuda cuda) {
    return new Watchdog(
        cuda,
        settings.watchdogInterval,
        settings.probeTimeout,
        code -> verdict.reach(Detection.WATCHDOG, code, null),
        ordinals -> identity.contextsOn(cuda, ordinals));
  }
}
