package io.gpuguard.executor;

import com.codahale.metrics.Gauge;
import com.codahale.metrics.MetricRegistry;
import io.gpuguard.child.Children;
import io.gpuguard.config.Settings;
import io.gpuguard.device.DeviceEvidence;
import io.gpuguard.device.GpuIdentity;
import io.gpuguard.device.GpuMonitor;
import io.gpuguard.device.Watchdog;
import io.gpuguard.drain.ExecutorDrain;
import io.gpuguard.protocol.Acknowledgement;
import io.gpuguard.protocol.DriverLink;
import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.protocol.ExecutorStatus.Coverage;
import io.gpuguard.protocol.ExecutorStatus.Duty;
import io.gpuguard.protocol.TaskFailure;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Incident;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Threads;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;
import org.apache.spark.api.plugin.PluginContext;
import org.jspecify.annotations.Nullable;

/** Reports the state of this executor's GPU and probe to the driver and to the metrics. */
final class StatusUpdates {

  private final Settings settings;
  private final String executorId;
  private final DriverLink driver;
  private final ExecutorDrain drain;
  private final Consumer<ExecutorStatus> addProtection;
  private final String host;
  private final @Nullable Watchdog watchdog;
  private final GpuIdentity identity;
  private final GpuMonitor monitor;
  private final RunningTasks tasks;
  private final JvmCrashes crashes;
  private volatile Duty duty = Duty.WORK;
  private final Children children;
  private final BestEffort sending =
      new BestEffort("could not tell the driver this executor's status");
  private List<?> lastSent = Arrays.asList();
  private long nextDue;

  StatusUpdates(
      Settings settings,
      PluginContext context,
      String host,
      @Nullable Watchdog watchdog,
      GpuIdentity identity,
      GpuMonitor monitor,
      Children children,
      RunningTasks tasks,
      ExecutorDrain drain,
      Consumer<ExecutorStatus> addProtection) {
    this.addProtection = addProtection;
    this.settings = settings;
    executorId = context.executorID();
    driver = DriverLink.through(context);
    this.drain = drain;
    this.host = host;
    this.watchdog = watchdog;
    this.identity = identity;
    this.monitor = monitor;
    this.tasks = tasks;
    crashes = new JvmCrashes(context.conf());
    this.children = children;
  }

  void registerMetrics(MetricRegistry registry) {
    registry.register("coverage", (Gauge<Integer>) () -> status().coverage.gauge);
    registry.register("python.coverage", (Gauge<Integer>) () -> children.coverage().gauge);
    registry.register("probe.micros", (Gauge<Long>) () -> status().probeMicros);
    registry.register("probe.timeouts", (Gauge<Long>) () -> status().probeTimeouts);
    registry.register("probe.blocked", (Gauge<Integer>) () -> status().probeBlocked ? 1 : 0);
  }

  /** This first message also loads the classes that a halt will need. */
  Duty askWhetherToStart() throws Exception {
    ExecutorStatus status = status();
    status.starting = true;
    return driver.ask(status);
  }

  Duty tellDriver() throws Exception {
    duty = driver.ask(status());
    return duty;
  }

  Acknowledgement tellOfFailure(Incident.Task task, Consumer<TaskFailure> describing)
      throws Exception {
    // The driver must know the GPU first, and CUDA may have only just named it.
    sendIfDue();
    TaskFailure failure = new TaskFailure(executorId, task);
    describing.accept(failure);
    return driver.ask(failure);
  }

  synchronized void sendIfDue() {
    List<?> news = news(status());
    if (Threads.now() >= nextDue || !news.equals(lastSent)) {
      lastSent = news;
      nextDue = Threads.now() + ExecutorStatus.INTERVAL_MILLIS;
      sending.run(this::tellDriver);
    }
    if (duty == Duty.PARK && tasks.isIdle()) {
      // The executor will get no more tasks, and an open NVML would block the GPU's reset.
      monitor.close();
    }
  }

  private static List<?> news(ExecutorStatus status) {
    return Arrays.asList(
        Gpu.label(status.gpu),
        status.deviceEvidence,
        status.usesGpu,
        status.takesBlocksAt,
        status.eccAtStart,
        status.slowedBy,
        status.off,
        status.coverage,
        status.python,
        status.probeBlocked,
        status.resultsWait,
        status.probeTimeouts);
  }

  private ExecutorStatus status() {
    ExecutorStatus status = new ExecutorStatus();
    status.executorId = executorId;
    status.host = host;
    DeviceEvidence deviceEvidence = monitor.deviceEvidence();
    status.gpu = deviceEvidence == null ? identity.gpu() : deviceEvidence.gpu;
    status.gpus = identity.several();
    status.usesGpu = identity.usesGpu();
    status.deviceEvidence = deviceEvidence == null ? null : deviceEvidence.evidence;
    status.evidenceIsAgainstHost = deviceEvidence != null && deviceEvidence.ofHost;
    status.eccAtStart = deviceEvidence == null ? monitor.eccAtStart() : null;
    status.slowedBy = monitor.slowedBy();
    status.crashFile = crashes.file;
    status.abortsOnFullHeap = crashes.onFullHeap;
    status.takesBlocksAt = drain.readyAddress();

    addProtection.accept(status);
    if (watchdog != null) {
      status.coverage = watchdog.devices() != 0 ? Coverage.WATCHING : Coverage.NO_CONTEXT;
      status.probeMicros = watchdog.lastMicros();
      status.probeTimeouts = watchdog.timeouts();
      status.probeBlocked = watchdog.blockedMillis() >= settings.probeTimeout;
    }
    return status;
  }
}
