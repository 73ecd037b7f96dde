package io.gpuguard.executor.status;

import com.codahale.metrics.Gauge;
import com.codahale.metrics.MetricRegistry;
import io.gpuguard.config.Settings;
import io.gpuguard.detect.Watchdog;
import io.gpuguard.device.GpuIdentity;
import io.gpuguard.device.GpuMonitor;
import io.gpuguard.device.Sickness;
import io.gpuguard.executor.drain.Handover;
import io.gpuguard.executor.evidence.RunningTasks;
import io.gpuguard.executor.python.PythonWorkers;
import io.gpuguard.incident.Gpu;
import io.gpuguard.incident.Incident;
import io.gpuguard.protocol.DriverLink;
import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.protocol.ExecutorStatus.Coverage;
import io.gpuguard.protocol.ExecutorStatus.Duty;
import io.gpuguard.protocol.Heard;
import io.gpuguard.protocol.TaskFailure;
import io.gpuguard.support.Optionally;
import io.gpuguard.support.Threads;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;
import org.apache.spark.api.plugin.PluginContext;
import org.jspecify.annotations.Nullable;

/** Keeps the driver and the metrics told of this executor's GPU and probe. */
public final class StatusUpdates {

  private final Settings settings;
  private final String executorId;
  private final DriverLink driver;
  private final Handover handover;
  private final Consumer<ExecutorStatus> addProtection;
  private final String host;
  private final @Nullable Watchdog watchdog;
  private final GpuIdentity identity;
  private final GpuMonitor monitor;
  private final RunningTasks tasks;
  private final JvmCrashes crashes;
  private volatile Duty duty = Duty.WORK;
  private final PythonWorkers python;
  private final Optionally sending =
      new Optionally("could not tell the driver this executor's status");
  private List<?> lastSent = Arrays.asList();
  private long nextDue;

  public StatusUpdates(
      Settings settings,
      PluginContext context,
      String host,
      @Nullable Watchdog watchdog,
      GpuIdentity identity,
      GpuMonitor monitor,
      PythonWorkers python,
      RunningTasks tasks,
      Handover handover,
      Consumer<ExecutorStatus> addProtection) {
    this.addProtection = addProtection;
    this.settings = settings;
    executorId = context.executorID();
    driver = DriverLink.through(context);
    this.handover = handover;
    this.host = host;
    this.watchdog = watchdog;
    this.identity = identity;
    this.monitor = monitor;
    this.tasks = tasks;
    crashes = new JvmCrashes(context.conf());
    this.python = python;
  }

  public void registerMetrics(MetricRegistry registry) {
    registry.register("coverage", (Gauge<Integer>) () -> status().coverage.gauge);
    registry.register("python.coverage", (Gauge<Integer>) () -> python.setup.coverage().gauge);
    registry.register("probe.micros", (Gauge<Long>) () -> status().probeMicros);
    registry.register("probe.timeouts", (Gauge<Long>) () -> status().probeTimeouts);
    registry.register("probe.blocked", (Gauge<Integer>) () -> status().probeBlocked ? 1 : 0);
  }

  /** This also warms the path of a halt. */
  public Duty askWhetherToStart() throws Exception {
    ExecutorStatus status = status();
    status.starting = true;
    return driver.ask(status);
  }

  public Duty tellDriver() throws Exception {
    duty = driver.ask(status());
    return duty;
  }

  public Heard tellOfFailure(Incident.Task task, Consumer<TaskFailure> describing)
      throws Exception {
    // The driver must know the GPU first, and CUDA may have only just named it.
    sendIfDue();
    TaskFailure failure = new TaskFailure(executorId, task);
    describing.accept(failure);
    return driver.ask(failure);
  }

  public synchronized void sendIfDue() {
    List<?> news = news(status());
    if (Threads.now() >= nextDue || !news.equals(lastSent)) {
      lastSent = news;
      nextDue = Threads.now() + ExecutorStatus.INTERVAL_MILLIS;
      sending.run(this::tellDriver);
    }
    if (duty == Duty.PARK && tasks.isIdle()) {
      // It will get no more tasks, and an open NVML would block the GPU's reset.
      monitor.close();
    }
  }

  private static List<?> news(ExecutorStatus status) {
    return Arrays.asList(
        Gpu.label(status.gpu),
        status.sickness,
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
    Sickness sickness = monitor.sickness();
    status.gpu = sickness == null ? identity.gpu() : sickness.gpu;
    status.gpus = identity.several();
    status.usesGpu = identity.usesGpu();
    status.sickness = sickness == null ? null : sickness.evidence;
    status.sicknessIsTheHosts = sickness != null && sickness.ofHost;
    status.eccAtStart = sickness == null ? monitor.eccAtStart() : null;
    status.slowedBy = monitor.slowedBy();
    status.crashFile = crashes.file;
    status.abortsOnFullHeap = crashes.onFullHeap;
    status.takesBlocksAt = handover.readyAddress();
    status.python = python.setup.coverage();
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
