package io.gpuguard.executor;

import com.codahale.metrics.Gauge;
import com.codahale.metrics.MetricRegistry;
import io.gpuguard.config.Settings;
import io.gpuguard.detect.Watchdog;
import io.gpuguard.device.GpuMonitor;
import io.gpuguard.executor.python.PythonWorkers;
import io.gpuguard.incident.ExecutorStatus;
import io.gpuguard.incident.ExecutorStatus.Coverage;
import io.gpuguard.incident.Gpu;
import io.gpuguard.support.Optionally;
import io.gpuguard.support.Threads;
import java.util.Arrays;
import java.util.List;
import org.apache.spark.api.plugin.PluginContext;
import org.jspecify.annotations.Nullable;

/** Keeps the driver and the metrics told of this executor's GPU and probe. */
final class StatusUpdates {

  private final Settings settings;
  private final PluginContext context;
  private final String host;
  private final @Nullable Watchdog watchdog;
  private final GpuMonitor monitor;
  private final PythonWorkers python;
  private final Optionally sending =
      new Optionally("could not tell the driver this executor's status");
  private List<?> lastSent = Arrays.asList();
  private long nextDue;

  StatusUpdates(
      Settings settings,
      PluginContext context,
      String host,
      @Nullable Watchdog watchdog,
      GpuMonitor monitor,
      PythonWorkers python) {
    this.settings = settings;
    this.context = context;
    this.host = host;
    this.watchdog = watchdog;
    this.monitor = monitor;
    this.python = python;
  }

  void registerMetrics(MetricRegistry registry) {
    registry.register("coverage", (Gauge<Integer>) () -> status().coverage.gauge);
    registry.register("python.coverage", (Gauge<Integer>) () -> python.coverage().gauge);
    registry.register("probe.micros", (Gauge<Long>) () -> status().probeMicros);
    registry.register("probe.timeouts", (Gauge<Long>) () -> status().probeTimeouts);
    registry.register("probe.blocked", (Gauge<Integer>) () -> status().probeBlocked ? 1 : 0);
  }

  void sendIfDue() {
    ExecutorStatus status = status();
    if (Threads.now() >= nextDue || !news(status).equals(lastSent)) {
      lastSent = news(status);
      nextDue = Threads.now() + ExecutorStatus.INTERVAL_MILLIS;
      sending.run(() -> context.send(status));
    }
  }

  private static List<?> news(ExecutorStatus status) {
    return Arrays.asList(
        Gpu.label(status.gpu),
        status.sickness,
        status.coverage,
        status.python,
        status.probeBlocked,
        status.probeTimeouts);
  }

  ExecutorStatus status() {
    ExecutorStatus status = new ExecutorStatus();
    status.executorId = context.executorID();
    status.host = host;
    status.gpu = monitor.gpu();
    status.sickness = monitor.sickness();
    status.python = python.coverage();
    if (watchdog != null) {
      status.coverage = watchdog.devices() != 0 ? Coverage.WATCHING : Coverage.NO_CONTEXT;
      status.probeMicros = watchdog.lastMicros();
      status.probeTimeouts = watchdog.timeouts();
      status.probeBlocked = watchdog.blockedMillis() >= settings.probeTimeout;
    }
    return status;
  }
}
