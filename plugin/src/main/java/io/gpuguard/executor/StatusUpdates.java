package io.gpuguard.executor;

import com.codahale.metrics.Gauge;
import com.codahale.metrics.MetricRegistry;
import io.gpuguard.device.DeviceEvidence;
import io.gpuguard.protocol.Acknowledgement;
import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.protocol.ExecutorStatus.Coverage;
import io.gpuguard.protocol.ExecutorStatus.Duty;
import io.gpuguard.protocol.TaskFailure;
import io.gpuguard.record.Gpu;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Threads;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** Reports the state of this executor's GPU and probe to the driver and to the metrics. */
final class StatusUpdates {

  private static final String NO_LOG =
      "it needs a driver for CUDA 12.9 or later. Without it, a task that ignores CUDA errors can send wrong rows to an outside system before the probe finds the fault";

  private final ThisExecutor executor;

  private final JvmCrashes crashes;
  private volatile Duty duty = Duty.WORK;

  private final BestEffort sending =
      new BestEffort("could not tell the driver this executor's status");
  private List<?> lastSent = Arrays.asList();
  private long nextDue;

  StatusUpdates(ThisExecutor executor) {
    this.executor = executor;
    crashes = new JvmCrashes(executor.redactor);
  }

  void registerMetrics(MetricRegistry registry) {
    registry.register("coverage", (Gauge<Integer>) () -> status().coverage.gauge);
    registry.register("python.coverage", (Gauge<Integer>) () -> status().python.gauge);
    registry.register("probe.micros", (Gauge<Long>) () -> status().probeMicros);
    registry.register("probe.timeouts", (Gauge<Long>) () -> status().probeTimeouts);
    registry.register("probe.blocked", (Gauge<Integer>) () -> status().probeBlocked ? 1 : 0);
  }

  /** This first message also loads the classes that a halt will need. */
  Duty askWhetherToStart() throws Exception {
    ExecutorStatus status = status();
    status.starting = true;
    return executor.driver.ask(status);
  }

  Duty tellDriver() throws Exception {
    duty = executor.driver.ask(status());
    return duty;
  }

  Acknowledgement tell(TaskFailure failure) throws Exception {
    // The driver must know the GPU first, and CUDA may have only just named it.
    sendIfDue();

    return executor.driver.ask(failure);
  }

  synchronized void sendIfDue() {
    List<?> news = news(status());
    if (Threads.now() >= nextDue || !news.equals(lastSent)) {
      lastSent = news;
      nextDue = Threads.now() + ExecutorStatus.INTERVAL_MILLIS;
      sending.run(this::tellDriver);
    }
    if (duty == Duty.PARK && executor.tasks.isIdle()) {
      // The executor will get no more tasks, and an open NVML would block the GPU's reset.
      executor.monitor.close();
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
    status.executorId = executor.id;
    status.host = executor.host;
    DeviceEvidence deviceEvidence = executor.monitor.deviceEvidence();
    status.gpu = deviceEvidence == null ? executor.identity.gpu() : deviceEvidence.gpu;
    status.gpus = executor.identity.several();
    status.usesGpu = executor.identity.usesGpu();
    status.deviceEvidence = deviceEvidence == null ? null : deviceEvidence.evidence;
    status.evidenceIsAgainstHost = deviceEvidence != null && deviceEvidence.ofHost;
    status.eccAtStart = deviceEvidence == null ? executor.monitor.eccAtStart() : null;
    status.slowedBy = executor.monitor.slowedBy();
    status.crashFile = crashes.file;
    status.abortsOnFullHeap = crashes.onFullHeap;
    status.takesBlocksAt = executor.drain.readyAddress();
    status.resultsWait = executor.contexts.resultsWait();
    addWhatIsOff(status.off);
    executor.children.addTo(status);
    if (executor.watchdog != null) {
      status.coverage =
          executor.watchdog.devices() != 0 ? Coverage.WATCHING : Coverage.NOTHING_TO_WATCH;
      status.probeMicros = executor.watchdog.lastMicros();
      status.probeTimeouts = executor.watchdog.timeouts();
      status.probeBlocked = executor.watchdog.blockedMillis() >= executor.settings.probeTimeout;
    }
    return status;
  }

  /** Adds the features that are off here, which the driver can't know from its own settings. */
  private void addWhatIsOff(Map<String, String> off) {
    off.putAll(executor.features.off());
    if (executor.children.lacksTheLog()
        || (executor.calls != null && executor.calls.driverHasNoLog())) {
      off.put("the CUDA driver's error log", NO_LOG);
    }
    off.compute("the probe", (what, none) -> executor.whyNoShim);
    if (executor.identity.usesGpu()) {
      off.compute("NVML", (what, none) -> executor.monitor.whyNotWatching());
    }
  }
}
