package io.gpuguard.executor;

import io.gpuguard.child.Children;
import io.gpuguard.config.Redactor;
import io.gpuguard.config.Settings;
import io.gpuguard.device.Assignment;
import io.gpuguard.device.CudaCode;
import io.gpuguard.device.GpuIdentity;
import io.gpuguard.device.GpuMonitor;
import io.gpuguard.device.Watchdog;
import io.gpuguard.drain.ExecutorDrain;
import io.gpuguard.protocol.DriverLink;
import io.gpuguard.record.Detection;
import io.gpuguard.shim.Cuda;
import io.gpuguard.shim.Shim;
import io.gpuguard.spark.ExecutorHome;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.Introspection;
import io.gpuguard.support.Threads;
import io.gpuguard.task.RunningTasks;
import io.gpuguard.task.TaskStopper;
import java.io.IOException;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;
import org.apache.commons.lang3.StringUtils;
import org.apache.spark.SparkConf;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.resource.ResourceInformation;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** What the executor's parts share. Making it starts nothing: {@link ExecutorGuard} does that. */
final class ThisExecutor {
  private static final Logger LOG = LoggerFactory.getLogger(ThisExecutor.class);

  final SparkConf conf;
  final Redactor redactor;
  final String id;
  final String host;
  final Settings settings;

  final DriverLink driver;
  final Features features = new Features();
  final Verdict verdict = new Verdict();
  final RunningTasks tasks = new RunningTasks();
  final GpuIdentity identity;
  final GpuMonitor monitor;
  final CoreDump coreDump;
  final TaskStopper stopper;
  final Gate gate;
  final ExecutorDrain drain;
  final Evidence evidence;
  final IncidentReporter reports;
  final Children children;
  final ContextCheck contexts;
  final StatusUpdates updates;

  /** All three are null if the shim could not be loaded, and the last under driverLog=false too. */
  final @Nullable Shim shim;

  final @Nullable Watchdog watchdog;
  final @Nullable FailingCalls calls;
  @Nullable String whyNoShim;

  /** The supplier gives the executor's latest warnings, and is null if there are none to be had. */
  ThisExecutor(PluginContext context, @Nullable Supplier<List<String>> logs) {
    conf = context.conf();
    redactor = new Redactor(conf);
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
    coreDump =
        new CoreDump(System.getenv(), settings.coreDumpTimeout, CoreDump.rapidsCopy(conf, id));
    reports = new IncidentReporter(this);
    children = new Children(settings, features, identity, tasks, reports);
    stopper =
        new TaskStopper(tasks, features, shim, this::heldEveryFailingCall, children::endWorkersOf);
    calls =
        shim == null || watchdog == null || !settings.usesDriverLog
            ? null
            : new FailingCalls(this, shim, watchdog);
    gate = new Gate(this);
    drain = new ExecutorDrain(settings, features, id, driver, stopper, watchdog != null);
    evidence = new Evidence(this, logs);
    contexts = new ContextCheck(this);
    updates = new StatusUpdates(this);
  }

  /** Never under action=log, where a verdict changes nothing. It allocates nothing. */
  boolean isHalting() {
    return settings.halts && verdict.isReached();
  }

  /** Whether a verdict would halt the executor, and there is none yet. */
  boolean mayYetHalt() {
    return settings.halts && !verdict.isReached();
  }

  /**
   * Under a CUDA driver with no error log, a task may also have wrong data from a program that it
   * started. And a core dump may swallow the error.
   */
  boolean heldEveryFailingCall() {
    return calls != null
        && calls.heldEveryFailingCall()
        && !children.lacksTheLog()
        && verdict.detection != Detection.CORE_DUMP;
  }

  /**
   * Ends the process without running shutdown hooks or, if the shim is loaded, C exit handlers.
   * Both can hang on a dead GPU.
   */
  void exitAt(long time, int status) {
    if (shim != null) {
      shim.exitAfter(time - Threads.now(), status);
    }
    while (Threads.now() < time) {
      LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(time - Threads.now()));
    }
    Runtime.getRuntime().halt(status);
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
      Shim loaded = Shim.load(settings.nativeDir);
      // This also loads the table of codes now: a fault may come with a full heap.
      loaded.cuda.setCodes(
          CudaCode.numbers(CudaCode::isCertainlySticky), new int[] {CudaCode.UNKNOWN.number});
      return loaded;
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
