package io.gpuguard.executor;

import io.gpuguard.config.Settings;
import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.record.Version;
import io.gpuguard.stall.StallWatch;
import io.gpuguard.support.Background;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Threads;
import io.gpuguard.support.VerifyHook;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import org.apache.spark.api.plugin.PluginContext;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Starts and stops the executor's parts. */
final class ExecutorGuard {
  private static final Logger LOG = LoggerFactory.getLogger(ExecutorGuard.class);
  private static final long TICK_MILLIS = 250;
  private static final long READY_POLL_MILLIS = 20;

  final TaskHooks hooks;
  private final PluginContext context;
  private final ThisExecutor executor;
  private final Settings settings;
  private final CountDownLatch stopped = new CountDownLatch(1);
  private final @Nullable RecentLogs logs =
      new BestEffort("can't add recent log lines to incidents").get(RecentLogs::attached);

  ExecutorGuard(PluginContext context) {
    this.context = context;
    executor = new ThisExecutor(context, logs == null ? null : logs::lines);
    settings = executor.settings;
    hooks = new TaskHooks(executor);
  }

  /**
   * Either every part starts or none does, because an executor must not be halted without the hooks
   * that hold its tasks.
   */
  void start() {
    try {
      startParts();
    } catch (Throwable e) {
      stop();
      throw e;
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
              return executor.updates.askWhetherToStart();
            });
    if (settings.halts) {
      new Halt(executor).arm();
    } else {
      Threads.start("trial", new Trial(executor, stopped)::run);
    }

    String workers = executor.children.start(executor.conf, executor.shim);
    hooks.resultChecks.guard();
    startLookingForFaults();
    executor.drain.followMovedOutputs();
    executor.updates.registerMetrics(context.metricRegistry());
    ExecutorStatus.Duty answer = Background.resultBy(duty, nvmlDeadline + settings.haltDeadline);
    if (Parking.isCalledFor(answer, executor)) {
      stop();
      Parking.stay(executor);
    }
    if (executor.watchdog != null) {
      Threads.repeat(
          "hang", TICK_MILLIS, stopped, new HangWatch(executor, executor.watchdog)::look);
    }
    Threads.repeat("status", TICK_MILLIS, stopped, this::sendStatus);
    new StallWatch(
            settings,
            context,
            executor.features,
            executor.tasks,
            executor.children,
            executor.verdict::reachForStall,
            () -> "on " + executor.host + ", " + executor.monitor.describe())
        .start(stopped, () -> executor.identity.usesGpu() && !executor.isHalting());
    Threads.start("helper", this::offerToTakeBlocks);

    // In local mode the JVM is the driver's, so its exit is not an executor's.
    if (!executor.id.equals("driver")) {
      new ExecutorShutdown(executor).watch(logs);
    }
    LOG.info(
        "spark-gpu-guard is on: action={}, catching {}. {}. {}. Version {}.",
        settings.action(),
        protection(),
        executor.monitor.nvmlState(),
        workers,
        Version.NUMBER);
  }

  private void startLookingForFaults() {
    executor.coreDump.watch(executor.verdict);
    if (executor.calls != null) {
      executor.calls.listen();
    }
    if (executor.watchdog != null) {
      executor.watchdog.beforeEachProbe(() -> executor.coreDump.look(executor.verdict));
      executor.watchdog.start();
    }
  }

  private void sendStatus() {
    if (!executor.isHalting()) {
      executor.updates.sendIfDue();
    }
  }

  /**
   * Tells the driver now, and not with the next status, because a peer may halt just after this
   * executor's first task.
   */
  private void offerToTakeBlocks() {
    long deadline = Threads.now() + Math.min(settings.drainTimeout, settings.haltDeadline);
    while (Threads.now() < deadline && !Threads.await(stopped, Threads.now() + READY_POLL_MILLIS)) {
      if (executor.drain.readyAddress() != null) {
        executor.updates.sendIfDue();
        return;
      }
    }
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
    executor.gate.pass();
    stopped.countDown();
    if (executor.calls != null) {
      executor.calls.stop();
    }
    executor.children.stop();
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
