package io.gpuguard.executor;

import io.gpuguard.config.Settings;
import io.gpuguard.detect.ErrorStreak;
import io.gpuguard.detect.Watchdog;
import io.gpuguard.device.Assignment;
import io.gpuguard.device.GpuMonitor;
import io.gpuguard.executor.evidence.CoreDump;
import io.gpuguard.executor.evidence.Evidence;
import io.gpuguard.executor.evidence.RecentLogs;
import io.gpuguard.executor.evidence.RunningTasks;
import io.gpuguard.executor.evidence.Verdict;
import io.gpuguard.incident.Detection;
import io.gpuguard.shim.Shim;
import io.gpuguard.spark.ExecutorInternals;
import io.gpuguard.support.Background;
import io.gpuguard.support.Optionally;
import io.gpuguard.support.Threads;
import java.io.IOException;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.resource.ResourceInformation;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Puts the executor's parts together, starts them and stops them. */
final class ExecutorGuard {
  private static final Logger LOG = LoggerFactory.getLogger(ExecutorGuard.class);
  private static final long TICK_MILLIS = 250;

  final TaskHooks hooks;
  private final PluginContext context;
  private final Settings settings;
  private final String host;
  private final Verdict verdict = new Verdict();
  private final Gate gate;
  private final RunningTasks tasks = new RunningTasks();
  private final Exit exit;
  private final GpuMonitor monitor;
  private final @Nullable Watchdog watchdog;
  private final StatusUpdates updates;
  private final CountDownLatch stopped = new CountDownLatch(1);
  private @Nullable RecentLogs logs;

  ExecutorGuard(PluginContext context) {
    this.context = context;
    settings = new Settings(context.conf());
    host = ExecutorInternals.host(context);
    gate = new Gate(verdict, settings.halts);
    Shim shim = loadShim(settings);
    exit = new Exit(shim);
    ResourceInformation gpus = context.resources().get("gpu");
    monitor =
        new GpuMonitor(
            new Assignment(gpus == null ? new String[0] : gpus.addresses(), System.getenv()), shim);
    watchdog =
        shim == null
            ? null
            : new Watchdog(
                shim.cuda,
                settings.watchdogInterval,
                settings.probeTimeout,
                code -> verdict.reach(Detection.WATCHDOG, code, null),
                monitor::contextsOn);
    Admission admission =
        new Admission(settings, question -> Background.start(() -> context.ask(question)));
    hooks =
        new TaskHooks(
            verdict,
            gate,
            admission,
            tasks,
            watchdog,
            new ErrorStreak(settings.maxConsecutiveErrors));
    updates = new StatusUpdates(settings, context, host, watchdog, monitor);
  }

  private static @Nullable Shim loadShim(Settings settings) {
    try {
      return Shim.load(settings.nativeDir);
    } catch (IOException e) {
      LOG.warn("spark-gpu-guard can catch only cuDF's exceptions, because {}.", e.getMessage());
      return null;
    }
  }

  void start() {
    long nvmlDeadline = Threads.now() + settings.probeTimeout;
    Parking parking = new Parking(context, updates::status, exit);
    // Mostly waiting, for NVML and then for the driver, so the rest of the start goes on beside it.
    Future<@Nullable Boolean> withheld =
        Background.start(
            () -> {
              monitor.start(
                  this::wakeProbe, () -> verdict.reach(Detection.NVML, 0, null), nvmlDeadline);
              return parking.isWithheld();
            });
    Halt halt = armHalt();
    if (watchdog != null) {
      watchdog.start();
    }
    updates.registerMetrics(context.metricRegistry());
    if (Background.succeeds(withheld, nvmlDeadline + settings.haltDeadline)) {
      stop();
      parking.stay();
    }
    HangWatch hangs = watchdog == null ? null : new HangWatch(settings, watchdog, verdict);
    Threads.repeat(
        "status",
        TICK_MILLIS,
        stopped,
        () -> {
          if (hangs != null) {
            hangs.look();
          }
          if (!gate.isClosed()) {
            updates.sendIfDue();
          }
        });
    Threads.start("rehearsal", halt::rehearse);
    LOG.info(
        "spark-gpu-guard is on: action={}, catching {}. {}.",
        settings.halts ? "halt" : "log",
        protection(),
        monitor.nvmlState());
  }

  private Halt armHalt() {
    new Optionally("can't add recent log lines to incidents")
        .run(
            () -> {
              RecentLogs recent = new RecentLogs();
              recent.attach();
              logs = recent;
            });
    CoreDump coreDump =
        new CoreDump(
            System.getenv(),
            settings.coreDumpTimeout,
            CoreDump.rapidsCopy(context.conf(), context.executorID()));
    Evidence evidence =
        new Evidence(
            context.conf(),
            context.executorID(),
            host,
            tasks,
            watchdog,
            monitor,
            coreDump,
            logs == null ? null : logs::lines);
    coreDump.watch(verdict);
    Halt halt = new Halt(settings, context, verdict, evidence, coreDump, exit);
    halt.arm();
    return halt;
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
    return "cuDF's fatal exceptions and probing CUDA after each task failure"
        + (settings.watchdogInterval > 0 ? " and every " + settings.watchdogInterval + " ms" : "");
  }

  /** Waits at the gate, or the driver's order to stop would race a halt with exit code 0. */
  void stop() {
    verdict.retire();
    gate.pass();
    stopped.countDown();
    monitor.close();
    if (watchdog != null) {
      watchdog.close();
    }
    if (logs != null) {
      logs.detach();
    }
  }
}
