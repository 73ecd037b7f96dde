package io.gpuguard.executor;

import com.codahale.metrics.Gauge;
import com.codahale.metrics.MetricRegistry;
import io.gpuguard.child.Children;
import io.gpuguard.device.DeviceEvidence;
import io.gpuguard.drain.ExecutorDrain;
import io.gpuguard.protocol.Acknowledgement;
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

/** Reports the state of this executor's GPU and probe to the driver and to the metrics. */
final class StatusUpdates {

  private final ThisExecutor executor;
  private final ExecutorDrain drain;
  private final Consumer<ExecutorStatus> addProtection;
  private final JvmCrashes crashes;
  private volatile Duty duty = Duty.WORK;
  private final Children children;
  private final BestEffort sending =
      new BestEffort("could not tell the driver this executor's status");
  private List<?> lastSent = Arrays.asList();
  private long nextDue;

  StatusUpdates(
      ThisExecutor executor,
      Children children,
      ExecutorDrain drain,
      Consumer<ExecutorStatus> addProtection) {
    this.executor = executor;
    this.addProtection = addProtection;
    this.drain = drain;
    crashes = new JvmCrashes(executor.conf);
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
    return executor.driver.ask(status);
  }

  Duty tellDriver() throws Exception {
    duty = executor.driver.ask(status());
    return duty;
  }

  Acknowledgement tellOfFailure(Incident.Task task, Consumer<TaskFailure> describing)
      throws Exception {
    // The driver must know the GPU first, and CUDA may have only just named it.
    sendIfDue();
    TaskFailure failure = new TaskFailure(executor.id, task);
    describing.accept(failure);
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
    status.takesBlocksAt = drain.readyAddress();

    addProtection.accept(status);
    if (executor.watchdog != null) {
      status.coverage = executor.watchdog.devices() != 0 ? Coverage.WATCHING : Coverage.NO_CONTEXT;
      status.probeMicros = executor.watchdog.lastMicros();
      status.probeTimeouts = executor.watchdog.timeouts();
      status.probeBlocked = executor.watchdog.blockedMillis() >= executor.settings.probeTimeout;
    }
    return status;
  }
}
