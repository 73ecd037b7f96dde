package io.gpuguard.executor;

import io.gpuguard.child.Children;
import io.gpuguard.config.Settings;
import io.gpuguard.drain.ExecutorDrain;
import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.record.Detection;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Version;
import io.gpuguard.stall.StallWatch;
import io.gpuguard.support.Background;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Threads;
import io.gpuguard.support.VerifyHook;
import io.gpuguard.task.TaskStopper;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import org.apache.spark.api.plugin.PluginContext;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Puts the executor's parts together, starts them and stops them. */
final class ExecutorGuard {
  private static final Logger LOG = LoggerFactory.getLogger(ExecutorGuard.class);
  private static final String NO_LOG =
      "it needs a driver for CUDA 12.9 or later. Without it, a task that ignores CUDA errors can send wrong rows to an outside system before the probe finds the fault";
  private static final long TICK_MILLIS = 250;
  private static final long READY_POLL_MILLIS = 20;

  final TaskHooks hooks;
  private final PluginContext context;
  private final ThisExecutor executor;
  private final Settings settings;
  private final @Nullable FailingCalls calls;
  private final TaskStopper stopper;
  private final Gate gate;
  private final ProcessExit exit;
  private final CoreDump coreDump;
  private final Evidence evidence;
  private final IncidentReporter reports;
  private final ExecutorDrain drain;
  private final Children children;
  private final ContextCheck check;
  private final StatusUpdates updates;
  private final ResultChecks resultChecks;
  private final CountDownLatch stopped = new CountDownLatch(1);
  private final @Nullable RecentLogs logs =
      new BestEffort("can't add recent log lines to incidents").get(RecentLogs::attached);

  ExecutorGuard(PluginContext context) {
    this.context = context;
    executor = new ThisExecutor(context);
    settings = executor.settings;
    stopper =
        new TaskStopper(
            executor.tasks,
            executor.features,
            executor.shim,
            this::heldEveryFailingCall,
            this::endWorkersOf);
    gate = new Gate(executor, stopper);
    exit = new ProcessExit(executor.shim);
    calls =
        executor.shim == null || executor.watchdog == null || !settings.usesDriverLog
            ? null
            : new FailingCalls(executor, stopper, executor.shim, executor.watchdog);
    coreDump =
        new CoreDump(
            System.getenv(),
            settings.coreDumpTimeout,
            CoreDump.rapidsCopy(executor.conf, executor.id));
    evidence =
        new Evidence(
            executor, this::heldEveryFailingCall, coreDump, logs == null ? null : logs::lines);
    reports = new IncidentReporter(settings, executor.driver, evidence);
    drain =
        new ExecutorDrain(
            settings,
            executor.features,
            executor.id,
            executor.driver,
            stopper,
            settings.verifyResults && executor.watchdog != null);
    children =
        new Children(
            settings,
            executor.features,
            executor.identity,
            new ChildFaults(executor, stopper, reports));
    check = new ContextCheck(executor, children, this::heldEveryFailingCall);
    updates = new StatusUpdates(executor, children, drain, this::addProtection);
    resultChecks = new ResultChecks(executor, check, gate);
    hooks =
        new TaskHooks(
            executor,
            resultChecks,
            gate,
            check,
            new DeviceCheck(executor, reports, updates),
            children);
  }

  /**
   * Either every part starts or none does, because an executor must not be halted without the hooks
   * that hold its tasks.
   */
  void start() {
    boolean started = false;
    try {
      startParts();
      started = true;
    } finally {
      if (!started) {
        stop();
      }
    }
  }

  private void startParts() {
    long nvmlDeadline = Threads.now() + settings.probeTimeout;

    // This mostly waits, for NVML and then for the driver, so the rest of the start goes on beside
    // it.
    Future<ExecutorStatus.@Nullable Duty> duty =
        Background.start(
            () -> {
              executor.monitor.start(nvmlDeadline);
              return updates.askWhetherToStart();
            });
    Halt halt = new Halt(executor, reports, drain, stopper, evidence, coreDump, exit);
    halt.arm(this::watchForRecovery);

    String workers = children.start(executor.conf, executor.shim);
    resultChecks.guard();
    startLookingForFaults();
    drain.followMovedOutputs();
    updates.registerMetrics(context.metricRegistry());
    ExecutorStatus.Duty answer = Background.resultBy(duty, nvmlDeadline + settings.haltDeadline);
    if (Parking.isCalledFor(answer, updates, settings.haltDeadline)) {
      stop();
      Parking.stay(updates, executor.monitor.gpu(), exit);
    }
    if (executor.watchdog != null) {
      Threads.repeat(
          "hang",
          TICK_MILLIS,
          stopped,
          new HangWatch(settings, executor.watchdog, executor.verdict, check::resultsWait)::look);
    }
    Threads.repeat(
        "status",
        TICK_MILLIS,
        stopped,
        () -> {
          if (!executor.isHalting()) {
            updates.sendIfDue();
          }
        });

    new StallWatch(
            settings,
            context,
            executor.features,
            executor.tasks,
            children,
            executor.verdict::reachForStall,
            () -> "on " + executor.host + ", " + executor.monitor.describe())
        .start(stopped, () -> executor.identity.usesGpu() && !executor.isHalting());
    Threads.start("helper", this::offerToTakeBlocks);

    // In local mode the JVM is the driver's, so its exit is not an executor's.
    if (!executor.id.equals("driver")) {
      new ExecutorShutdown(executor, gate, reports, exit).watch(logs);
    }
    LOG.info(
        "spark-gpu-guard is on: action={}, catching {}. {}. {}. Version {}.",
        settings.halts ? "halt" : "log",
        protection(),
        executor.monitor.nvmlState(),
        workers,
        Version.NUMBER);
  }

  private void startLookingForFaults() {
    coreDump.watch(executor.verdict);
    if (calls != null) {
      calls.listen(children.isInjected());
    }
    if (executor.watchdog != null) {
      executor.watchdog.beforeEachProbe(() -> coreDump.look(executor.verdict));
      executor.watchdog.start();
    }
  }

  /**
   * Under action=log, watches whether the GPU works again, which would show that a halt was not
   * needed.
   */
  private void watchForRecovery(Incident incident) {
    while (!Threads.await(stopped, Threads.now() + TICK_MILLIS)) {
      if (check.findsAWorkingContext()) {
        reports.gpuWorksAgain(incident.id);
        return;
      }
    }
  }

  /** Adds the features that are off here, which the driver can't know from its own settings. */
  private void addProtection(ExecutorStatus status) {
    status.resultsWait = check.resultsWait();
    Map<String, String> off = status.off;
    off.putAll(executor.features.off());
    off.compute(
        "the CUDA driver's error log",
        (what, none) ->
            children.lacksTheLog() || (calls != null && calls.driverHasNoLog()) ? NO_LOG : null);
    off.compute("the probe", (what, none) -> executor.whyNoShim);
    children.addTo(status);
    off.compute(
        "NVML",
        (what, none) -> executor.identity.usesGpu() ? executor.monitor.whyNotWatching() : null);
  }

  /**
   * Tells the driver now, and not with the next status, because a peer may halt just after this
   * executor's first task.
   */
  private void offerToTakeBlocks() {
    long deadline = Threads.now() + Math.min(settings.drainTimeout, settings.haltDeadline);
    while (Threads.now() < deadline && !Threads.await(stopped, Threads.now() + READY_POLL_MILLIS)) {
      if (drain.readyAddress() != null) {
        updates.sendIfDue();
        return;
      }
    }
  }

  /**
   * Under a CUDA driver with no error log, a task may also have wrong data from a program that it
   * started. And a core dump may swallow the error.
   */
  private boolean heldEveryFailingCall() {
    return calls != null
        && calls.heldEveryFailingCall()
        && !children.lacksTheLog()
        && executor.verdict.detection() != Detection.CORE_DUMP;
  }

  private void endWorkersOf(long taskId) {
    children.endWorkersOf(taskId);
  }

  private String protection() {
    if (executor.watchdog == null) {
      return "cuDF's fatal exceptions only";
    }
    return "cuDF's fatal exceptions and probing CUDA after each task"
        + (settings.verifyResults ? "" : " failure")
        + (settings.watchdogInterval > 0 ? " and every " + settings.watchdogInterval + " ms" : "");
  }

  /**
   * During a halt this waits at the gate. Otherwise the driver's order to stop could end the
   * process first, with exit code 0.
   */
  void stop() {
    executor.verdict.retire();
    gate.pass();
    stopped.countDown();
    if (calls != null) {
      calls.stop();
    }
    children.stop();
    new BestEffort("could not withdraw its check").run(VerifyHook::unregister);
    executor.monitor.close();
    if (executor.watchdog != null) {
      executor.watchdog.close();
    }
    if (logs != null) {
      logs.detach();
    }
  }
}
