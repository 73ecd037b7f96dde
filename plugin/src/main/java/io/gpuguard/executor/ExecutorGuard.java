package io.gpuguard.executor;

import io.gpuguard.child.Children;
import io.gpuguard.config.Settings;
import io.gpuguard.device.Assignment;
import io.gpuguard.device.GpuIdentity;
import io.gpuguard.device.GpuMonitor;
import io.gpuguard.device.Watchdog;
import io.gpuguard.drain.ExecutorDrain;
import io.gpuguard.protocol.DriverLink;
import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.record.Detection;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Version;
import io.gpuguard.shim.Cuda;
import io.gpuguard.shim.Shim;
import io.gpuguard.spark.ExecutorHome;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.Introspection;
import io.gpuguard.support.Background;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Threads;
import io.gpuguard.support.VerifyHook;
import java.io.IOException;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import org.apache.commons.lang3.StringUtils;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.resource.ResourceInformation;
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
  private final Settings settings;
  private final String host;

  private final Verdict verdict = new Verdict();
  private final Features features = new Features();
  private final @Nullable FailingCalls calls;
  private final TaskStopper stopper;
  private final ResultChecks resultChecks;
  private final Gate gate;

  private final ProcessExit exit;
  private final @Nullable Shim shim;
  private @Nullable String whyNoShim;
  private final RunningTasks tasks = new RunningTasks();
  private final GpuIdentity identity;
  private final GpuMonitor monitor;
  private final IncidentReporter reports;
  private final ExecutorDrain drain;
  private final @Nullable Watchdog watchdog;
  private final StatusUpdates updates;
  private final ContextCheck check;
  private final CoreDump coreDump;
  private final Evidence evidence;
  private final Children children;
  private final CountDownLatch stopped = new CountDownLatch(1);
  private final @Nullable RecentLogs logs =
      new BestEffort("can't add recent log lines to incidents").get(RecentLogs::attached);

  ExecutorGuard(PluginContext context) {
    this.context = context;
    settings = new Settings(context.conf());
    DriverLink driver = DriverLink.through(context);
    host = host();
    shim = loadShim();
    stopper =
        new TaskStopper(tasks, features, shim, this::heldEveryFailingCall, this::endWorkersOf);
    gate = new Gate(verdict, settings.halts, tasks, stopper);
    exit = new ProcessExit(shim);
    identity = new GpuIdentity(assignment());
    monitor =
        new GpuMonitor(
            identity,
            shim == null ? null : shim.nvml,
            this::wakeProbe,
            () -> verdict.reach(Detection.NVML, 0, null));
    watchdog = shim == null ? null : newWatchdog(shim.cuda);
    calls =
        shim == null || watchdog == null || !settings.usesDriverLog
            ? null
            : new FailingCalls(settings, verdict, tasks, stopper, shim, watchdog);

    coreDump = newCoreDump();
    evidence =
        new Evidence(
            context.conf(),
            context.executorID(),
            host,
            tasks,
            this::heldEveryFailingCall,
            watchdog,
            identity,
            monitor,
            coreDump,
            logs == null ? null : logs::lines);
    reports = new IncidentReporter(settings, driver, evidence);
    drain =
        new ExecutorDrain(
            settings,
            features,
            context.executorID(),
            driver,
            stopper,
            settings.verifyResults && watchdog != null);
    children =
        new Children(
            settings,
            features,
            identity,
            new ChildFaults(settings.halts, tasks, verdict, stopper, reports));
    check =
        new ContextCheck(verdict, watchdog, children, this::heldEveryFailingCall, settings.halts);
    updates =
        new StatusUpdates(
            settings,
            context,
            host,
            watchdog,
            identity,
            monitor,
            children,
            tasks,
            drain,
            this::addProtection);
    resultChecks = new ResultChecks(settings, features, check, gate, driver);
    hooks = newHooks(driver);
  }

  private TaskHooks newHooks(DriverLink driver) {
    DeviceCheck device =
        new DeviceCheck(
            settings, identity, monitor, shim == null ? null : shim.cuda, reports, updates);
    FailureExplainer explainer =
        new FailureExplainer(settings, context.executorID(), driver, children);
    return new TaskHooks(
        settings,
        features,
        resultChecks,
        gate,
        new SuspectIsolation(settings, driver),
        tasks,
        check,
        device,
        children,
        explainer);
  }

  private Watchdog newWatchdog(Cuda cuda) {
    return new Watchdog(
        cuda,
        settings.watchdogInterval,
        settings.probeTimeout,
        code -> verdict.reach(Detection.WATCHDOG, code, null),
        ordinals -> identity.contextsOn(cuda, ordinals));
  }

  private CoreDump newCoreDump() {
    return new CoreDump(
        System.getenv(),
        settings.coreDumpTimeout,
        CoreDump.rapidsCopy(context.conf(), context.executorID()));
  }

  private Assignment assignment() {
    ResourceInformation gpus =
        context.resources().get(context.conf().get("spark.rapids.gpu.resourceName", "gpu"));
    return new Assignment(gpus == null ? new String[0] : gpus.addresses(), System.getenv());
  }

  private String host() {
    String node = StringUtils.trimToNull(System.getenv(Introspection.HOST_VARIABLE));
    if (node != null || context.executorID().equals("driver")) {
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
              monitor.start(nvmlDeadline);
              return updates.askWhetherToStart();
            });
    Halt halt = new Halt(settings, reports, drain, verdict, stopper, evidence, coreDump, exit);
    halt.arm(this::watchForRecovery);

    String workers = children.start(context.conf(), shim);
    resultChecks.guard();
    startLookingForFaults();
    drain.followMovedOutputs();
    updates.registerMetrics(context.metricRegistry());
    ExecutorStatus.Duty answer = Background.resultBy(duty, nvmlDeadline + settings.haltDeadline);
    if (Parking.isCalledFor(answer, updates, settings.haltDeadline)) {
      stop();
      Parking.stay(updates, monitor.gpu(), exit);
    }
    if (watchdog != null) {
      Threads.repeat(
          "hang",
          TICK_MILLIS,
          stopped,
          new HangWatch(settings, watchdog, verdict, check::resultsWait)::look);
    }
    Threads.repeat(
        "status",
        TICK_MILLIS,
        stopped,
        () -> {
          if (!gate.isClosed()) {
            updates.sendIfDue();
          }
        });

    new StallWatch(
            settings,
            context,
            features,
            tasks,
            children,
            verdict,
            () -> "on " + host + ", " + monitor.describe())
        .start(stopped, identity::usesGpu);
    Threads.start("helper", this::offerToTakeBlocks);

    // In local mode the JVM is the driver's, so its exit is not an executor's.
    if (!context.executorID().equals("driver")) {
      new ExecutorShutdown(settings, identity, verdict, gate, reports, exit).watch(logs);
    }
    LOG.info(
        "spark-gpu-guard is on: action={}, catching {}. {}. {}. Version {}.",
        settings.halts ? "halt" : "log",
        protection(),
        monitor.nvmlState(),
        workers,
        Version.NUMBER);
  }

  private void startLookingForFaults() {
    coreDump.watch(verdict);
    if (calls != null) {
      calls.listen(children.isInjected());
    }
    if (watchdog != null) {
      watchdog.beforeEachProbe(() -> coreDump.look(verdict));
      watchdog.start();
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
    off.putAll(features.off());
    off.compute(
        "the CUDA driver's error log",
        (what, none) ->
            children.lacksTheLog() || (calls != null && calls.driverHasNoLog()) ? NO_LOG : null);
    off.compute("the probe", (what, none) -> whyNoShim);
    children.addTo(status);
    off.compute("NVML", (what, none) -> identity.usesGpu() ? monitor.whyNotWatching() : null);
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
        && verdict.detection() != Detection.CORE_DUMP;
  }

  private void endWorkersOf(long taskId) {
    children.endWorkersOf(taskId);
  }

  private void wakeProbe() {
    if (watchdog != null) {
      watchdog.wake();
    }
  }

  private String protection() {
    if (watchdog == null) {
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
    verdict.retire();
    gate.pass();
    stopped.countDown();
    if (calls != null) {
      calls.stop();
    }
    children.stop();
    new BestEffort("could not withdraw its check").run(VerifyHook::unregister);
    monitor.close();
    if (watchdog != null) {
      watchdog.close();
    }
    if (logs != null) {
      logs.detach();
    }
  }
}
