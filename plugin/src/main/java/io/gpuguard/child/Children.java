package io.gpuguard.child;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.toList;

import io.gpuguard.config.Settings;
import io.gpuguard.device.GpuIdentity;
import io.gpuguard.device.MemoryHolder;
import io.gpuguard.protocol.Acknowledgement;
import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.protocol.ExecutorStatus.Coverage;
import io.gpuguard.protocol.Question;
import io.gpuguard.record.Detection;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Text;
import io.gpuguard.shim.DriverLog;
import io.gpuguard.shim.ProcessRecords;
import io.gpuguard.shim.Shim;
import io.gpuguard.spark.ExecutorHome;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.support.Background;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Threads;
import io.gpuguard.task.RunningTasks;
import java.io.File;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.FutureTask;
import java.util.function.BooleanSupplier;
import java.util.function.Predicate;
import java.util.function.UnaryOperator;
import org.apache.commons.lang3.ObjectUtils;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.SparkConf;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Watches the Python workers and other programs under this executor. Each has one record, which its
 * watcher keeps and this polls. {@link Supervisor} says what follows a fault, and {@link Endings}
 * which processes it ends. This is the only class of its package that the rest of the plugin knows.
 */
public final class Children {
  private static final Logger LOG = LoggerFactory.getLogger(Children.class);

  /** What this needs of its executor. */
  public interface Executor {

    /** Stops every task, for a fault in a program that any of them may be using. */
    void beginHalt();

    /** Gives the halt what that program's record shows. */
    void describeHalt(Incident found);

    boolean tasksAreStopped();

    /** Completes an incident from what a record shows, and tells the driver. */
    Incident report(Incident found);

    void tell(Question<Acknowledgement> news);
  }

  /** Where a task's processes are at one moment. */
  public static final class Look {
    public boolean moved;

    /** Those that have started CUDA have not moved, whatever the others have done. */
    public boolean gpuProcessesStandStill;

    /** As far as is known, a lone worker waits for its input or for other ranks. */
    public boolean waits;

    public String stacks = "";

    /** The rows that a worker is known to be working on. */
    public Incident.@Nullable Task rows;

    final Map<Integer, String> states = new HashMap<>();
  }

  private final Settings settings;
  private final Features features;
  private final GpuIdentity identity;
  private final RunningTasks tasks;
  private final Executor executor;

  /** Null again once this has been stopped. */
  private volatile @Nullable Installation installation;

  private volatile @Nullable Faults faults;
  private volatile Coverage coverage = Coverage.OFF;
  private volatile @Nullable String whyUnprobed;
  private volatile boolean lacksTheLog;
  private volatile boolean someAreUnwatched;

  public Children(
      Settings settings,
      Features features,
      GpuIdentity identity,
      RunningTasks tasks,
      Executor executor) {
    this.tasks = tasks;
    this.settings = settings;
    this.features = features;
    this.identity = identity;
    this.executor = executor;
  }

  /** Returns a sentence for the executor's start line. */
  public String start(SparkConf conf, @Nullable Shim shim) {
    File home =
        shim == null ? null : features.get(Feature.PYTHON, () -> ExecutorHome.scratchDirectory());
    if (shim == null || home == null) {
      return unprobed(shim == null ? "that needs the shim" : "it has no directory");
    }
    try {
      Installation installing = new Installation(settings, shim, home);
      installing.inject();
      installation = installing;
      if (!settings.pythonEnabled) {
        return unprobed("spark.gpuGuard.python.enabled is false");
      }
      Faults watched =
          new Faults(settings, features, shim.records, home, identity, tasks, executor);
      FutureTask<?> making =
          new FutureTask<>(
              () -> {
                installing.makeRecords(conf, identity.isAssigned());
                return true;
              });
      Threads.start("children", () -> watch(making, watched));
      making.get();
      faults = watched;
      installing.hookPython(conf);
      coverage = Coverage.NOTHING_TO_WATCH;
      return "Python workers will probe themselves";
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      return unprobed(e.toString());
    } catch (Exception | LinkageError e) {
      return unprobed(ExceptionUtils.getRootCause(e).toString());
    }
  }

  private String unprobed(String why) {
    coverage = Coverage.OFF;
    whyUnprobed = Text.line(why, 512);
    return "Python workers are NOT probed: " + whyUnprobed;
  }

  /** A held process takes the end of this thread for the executor's. */
  private void watch(FutureTask<?> making, Faults watched) {
    making.run();
    if (Background.resultBy(making, 0) == null) {
      return;
    }
    while (installation != null) {
      watched.awaitNews();
      Threads.survive(() -> poll(ProcessRecords.NO_TASK));
    }
  }

  /** Returns whether a fault is still waiting for its incident. */
  private synchronized boolean poll(long failedTask) {
    Faults watched = faults;
    Installation installed = installation;
    if (watched == null || installed == null) {
      return false;
    }
    boolean aFaultWaits = watched.poll(failedTask);
    someAreUnwatched = installed.someProcessIsUnwatched();
    if (!lacksTheLog && anyProcess(process -> process.log() == DriverLog.State.MISSING)) {
      lacksTheLog = true;
      new BestEffort("can't have Python probe a child before killing it")
          .run(installed::noteThatTheDriverHasNoLog);
    }
    noteCoverage(new String(watched.records.whyPythonIsUnhooked(), UTF_8));
    return aFaultWaits;
  }

  private void noteCoverage(String whyUnhooked) {
    boolean onlyTheTimer =
        anyProcess(
            process ->
                process.worker == ProcessRecords.UNDER_AN_UNHOOKED_WORKER
                    && process.log() == DriverLog.State.MISSING);
    if (coverage != Coverage.OFF && (onlyTheTimer || !whyUnhooked.isEmpty())) {
      LOG.warn(
          "spark-gpu-guard: {}",
          unprobed(
              StringUtils.defaultIfEmpty(
                  whyUnhooked,
                  "a worker ignores PYTHONPATH, as under PEX, so only a timer probes it")));
    } else if (coverage == Coverage.NOTHING_TO_WATCH && anyProcess(ProcessRecord::isAWorker)) {
      coverage = Coverage.WATCHING;
      LOG.info("spark-gpu-guard is on in this executor's Python workers.");
    }
  }

  /** Returns once every fault so far has its incident. */
  private void settle(long failedTask) {
    while (poll(failedTask)) {
      Threads.pause(Faults.POLL_MILLIS);
    }
  }

  /**
   * Probes the idle workers, so that no task is given one whose context has died since its timer
   * last looked.
   */
  public void beforeTask() {
    Faults watched = faults;
    if (watched != null) {
      if (watched.delaysATask()) {
        settle(ProcessRecords.NO_TASK);
      }
      watched.endings.evict(tasks::has);
    }
  }

  /**
   * Probes the programs that any task may have used. Python workers check their own descendants.
   *
   * @param waitsOn whether to go on waiting for a blocked probe, in a program that has no error log
   */
  public void beforeResult(BooleanSupplier waitsOn) {
    Faults watched = faults;
    if (watched == null) {
      return;
    }
    int answer = watched.records.askFamily(ProcessRecords.UNDER_THE_JVM);
    while (answer == ProcessRecords.BLOCKED && waitsOn.getAsBoolean()) {
      Threads.pause(Faults.IDLE_POLL_MILLIS);
      answer = watched.records.askFamily(ProcessRecords.UNDER_THE_JVM);
    }
    if (watched.delaysAResult(answer)) {
      settle(ProcessRecords.NO_TASK);
    }
  }

  /** Returns once the driver has the incident of any process that has failed this task. */
  public void afterFailure(long taskId) {
    settle(taskId);
  }

  /** Null unless a Python process of the task has started CUDA. */
  public synchronized @Nullable List<Gpu> gpusUsedBy(long taskId) {
    List<List<Gpu>> used =
        workersOf(taskId).stream()
            .map(worker -> worker.notes.gpusUsed)
            .filter(Objects::nonNull)
            .collect(toList());
    return used.isEmpty() ? null : used.stream().flatMap(List::stream).collect(toList());
  }

  private boolean anyProcess(Predicate<ProcessRecord> test) {
    return latest().stream().anyMatch(test);
  }

  private List<ProcessRecord> latest() {
    Faults watched = faults;
    return watched == null ? Collections.emptyList() : watched.latest;
  }

  private List<ProcessRecord> workersOf(long taskId) {
    return latest().stream().filter(process -> process.isAWorkerOf(taskId)).collect(toList());
  }

  /** Null if the task has no Python worker. It takes a while. */
  public @Nullable Look look(long taskId, @Nullable Look before) {
    PythonStacks stacks = stacksOf(taskId);
    return stacks == null ? null : stacks.look(before);
  }

  private synchronized @Nullable PythonStacks stacksOf(long taskId) {
    poll(ProcessRecords.NO_TASK);
    List<ProcessRecord> workers = workersOf(taskId);
    workers.removeIf(worker -> !worker.isAlive);
    return workers.isEmpty() ? null : new PythonStacks(Objects.requireNonNull(faults), workers);
  }

  /**
   * Ends a stalled task's Python processes. Spark hears of the task's failure only after the driver
   * has heard why.
   */
  public synchronized void endStalled(long taskId, UnaryOperator<String> describingWithStacks) {
    PythonStacks processes = stacksOf(taskId);
    if (processes != null) {
      Incident found = new Incident();
      found.detectedBy = Detection.STALL;
      found.stall = describingWithStacks.apply(processes.lastStacks());
      for (ProcessRecord worker : workersOf(taskId)) {
        Endings endings = Objects.requireNonNull(faults).endings;
        endings.kill(
            ObjectUtils.defaultIfNull(endings.familyOf(worker, worker), Collections.emptyList()),
            worker.serial,
            taskId);
        found.pythonWorker = new Incident.Worker();
        found.pythonWorker.pid = worker.number("pid");
        found.pythonWorker.ended = true;
        found.tasks = Arrays.asList(Descriptions.task(taskId, worker, true));
      }
      executor.report(found);
    }
  }

  /** For a task that a halt has stopped. Their children stay, since they may serve other tasks. */
  public void endWorkersOf(long taskId) {
    Faults watched = faults;
    if (watched != null) {
      ProcessRecord.all(watched.records).stream()
          .filter(process -> process.isAWorkerOf(taskId) && !process.hasFaulted)
          .map(ProcessRecord::id)
          .filter(Objects::nonNull)
          .forEach(id -> watched.records.signal(id, true));
    }
  }

  /** Whether the CUDA driver will call the shim as it starts, in this JVM too. */
  public boolean isInjected() {
    Installation installed = installation;
    return installed != null && installed.isInjected;
  }

  public boolean lacksTheLog() {
    return lacksTheLog;
  }

  public void addTo(ExecutorStatus status) {
    status.python = coverage;
    status.resultsWait |= anyProcess(process -> process.is("result_waited"));
    status.off.compute(Feature.PYTHON.phrase, (what, known) -> whyUnprobed);
    if (someAreUnwatched) {
      status.off.put(
          "watching every child process",
          "a process that starts CUDA could not make its record under spark.local.dir, and is unwatched");
    }
  }

  /**
   * Says what a process is to this executor. In a container NVML gives the host's process ids, so
   * there every process seems to be outside.
   */
  public static MemoryHolder identify(int process) {
    return ProcessTree.asAHolder(process);
  }

  public void stop() {
    Installation installed = installation;
    installation = null;
    if (installed != null) {
      installed.restoreVariables();
    }
  }
}
