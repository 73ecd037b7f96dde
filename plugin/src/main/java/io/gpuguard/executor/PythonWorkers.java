package io.gpuguard.executor;

import static java.util.stream.Collectors.toList;

import io.gpuguard.config.Settings;
import io.gpuguard.device.GpuIdentity;
import io.gpuguard.protocol.ExecutorStatus.PythonCoverage;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Json;
import io.gpuguard.shim.Watchers;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.IdleWorkers;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Threads;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BiConsumer;
import java.util.function.LongPredicate;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.commons.io.FilenameUtils;
import org.apache.spark.TaskContext;
import org.jspecify.annotations.Nullable;

/**
 * Has this executor's Python workers and other child processes watched, and acts on what their
 * watchers find.
 */
final class PythonWorkers {
  static final String NO_LOG =
      "it needs a driver for CUDA 12.9 or later. Without it, a task that ignores CUDA errors can send wrong rows to an outside system before the probe finds the fault";

  private static final Pattern MESSAGE = Pattern.compile("(\\d{1,9})\\.(\\d{1,9})\\.(\\w+)");

  /** A worker that meets the fault itself has this long to say what it was doing. */
  private static final long GRACE_MILLIS = 500;

  /** How long a task has to show that it was waiting for a child that has been ended. */
  private static final long REAPING_MILLIS = 2000;

  private final Settings settings;
  private final Features features;
  private final GpuIdentity identity;
  private final ChildFaults faults;
  private final BestEffort reading = new BestEffort("could not read a Python worker's message");
  private final Map<Integer, WorkerFamily> families = new ConcurrentHashMap<>();
  final PythonSetup setup;
  private volatile boolean lacksTheLog;
  private volatile long resultsWaitUntil;

  PythonWorkers(Settings settings, Features features, GpuIdentity identity, ChildFaults faults) {
    this.settings = settings;
    this.features = features;
    this.identity = identity;
    this.faults = faults;
    setup = new PythonSetup(settings, features, identity);
  }

  boolean lacksTheLog() {
    return lacksTheLog;
  }

  boolean resultsWait() {
    return Threads.now() < resultsWaitUntil;
  }

  /** Null unless the plugin has ended a process of this task. */
  @Nullable String takeExplanation(long taskId) {
    return faults.takeExplanation(taskId);
  }

  private Stream<WorkerFamily> of(long taskId) {
    return families.values().stream().filter(family -> Objects.equals(family.taskId(), taskId));
  }

  /** Whether the task's worker has had a context, dead or alive, or has said why not. */
  boolean explains(long taskId) {
    return of(taskId).anyMatch(family -> family.hasContext() || family.reported);
  }

  /** Null unless a Python process of the task has started CUDA, and none has had an incident. */
  @Nullable List<Gpu> gpusUsedBy(long taskId) {
    return of(taskId).anyMatch(WorkerFamily::hasStartedCuda)
            && of(taskId).noneMatch(family -> family.reported)
        ? of(taskId).flatMap(family -> family.contexts.stream()).collect(toList())
        : null;
  }

  /**
   * Probes the idle workers, so that no task is given one whose context has died since its timer
   * last looked.
   */
  void beforeTask(TaskContext task) {
    Watchers shim = setup.watchers;
    if (shim != null) {
      shim.tagThread(ChildFaults.tagOf(task));
    }
    List<WorkerFamily> idle =
        families.values().stream()
            .filter(family -> (family.hasContext() || family.reported) && family.taskId() == null)
            .collect(toList());
    if (!idle.isEmpty()) {
      idle.stream().filter(family -> !family.reported).forEach(WorkerFamily::probe);
      readMessages(null);
      // A worker that was ended just as it went back to the pool is still in the pool.
      idle.stream().filter(family -> family.reported).forEach(this::evict);
    }
  }

  void afterSuccess(long taskId) {
    // Under action=log a worker that has found its context dead fails no task.
    if ((!settings.halts && setup.coverage() != PythonCoverage.UNPROBED)
        || families.values().stream().anyMatch(family -> family.mayBeForgiven)) {
      readMessages(taskId);
    }
  }

  /** Returns once every message so far has been dealt with, by this thread or another. */
  synchronized void readMessages(@Nullable Long endedTask) {
    WorkerInstallation installed = setup.module;
    File[] messages = installed == null ? null : new File(installed.directory, "inbox").listFiles();
    if (installed == null || messages == null) {
      return;
    }
    // A watcher's message is read before its worker's.
    Arrays.sort(
        messages, Comparator.comparing(message -> FilenameUtils.getExtension(message.getName())));
    for (File message : messages) {
      Matcher name = MESSAGE.matcher(message.getName());
      if (name.matches()) {
        WorkerFamily family =
            families.computeIfAbsent(
                Integer.valueOf(name.group(1)),
                worker ->
                    new WorkerFamily(
                        worker, installed.directory, Objects.requireNonNull(setup.watchers)));
        reading.run(
            () -> read(message, family, Integer.parseInt(name.group(2)), name.group(3), endedTask));
      }
    }
    for (WorkerFamily family : families.values()) {
      WorkerFault dead = family.dead;
      if (dead != null && !family.reported && isDue(family, dead, endedTask)) {
        reading.run(() -> act(family, dead, endedTask));
      }
    }
  }

  private static boolean isDue(WorkerFamily family, WorkerFault dead, @Nullable Long endedTask) {
    long waited = Threads.now() - family.deadSince;
    return isOver(family, endedTask)
        || (family.isHooked() && family.taskId() == null)
        || (family.mayBeForgiven
            ? waited >= REAPING_MILLIS
            : dead.exception != null || waited >= GRACE_MILLIS);
  }

  private void act(WorkerFamily family, WorkerFault dead, @Nullable Long endedTask)
      throws IOException {
    if (!dead.isUnderPython()) {
      family.reported = true;
      dead.foundByTimer = true;
      faults.ofAProgram(family, dead);
    } else if (!family.mayBeForgiven
        && mayHaveBeenExpected(family, dead)
        && !isOver(family, endedTask)) {
      family.mayBeForgiven = true;
      family.deadSince = Threads.now();
      family.endChild(dead.process);
    } else {
      report(family, dead, true);
    }
  }

  /** An autotuner tries kernels in children, and expects some to fault each time that it runs. */
  private boolean mayHaveBeenExpected(WorkerFamily family, WorkerFault dead) {
    return settings.halts && dead.process != family.worker && faults.isARepeat(family.taskId());
  }

  private static boolean isOver(WorkerFamily family, @Nullable Long endedTask) {
    return endedTask != null && endedTask.equals(family.taskId());
  }

  private void read(
      File message, WorkerFamily family, int process, String kind, @Nullable Long endedTask)
      throws IOException {
    // A task may get over its child's crash, and a runtime may handle the signal.
    if (kind.equals("crash")
        && !isOver(family, endedTask)
        && !(process == family.worker && family.isGone())) {
      return;
    } else if (kind.matches("dead|held")
        && family.dead != null
        && family.dead.process != process
        && !family.reported) {
      // One child's fault at a time.
      return;
    } else if (kind.equals("works") && !family.reported) {
      // The driver must have the incident first.
      return;
    }
    String text = ProcessTree.read(message);
    if (!kind.equals("caught")) {
      Files.deleteIfExists(message.toPath());
      take(text, family, process, kind);
      return;
    }
    try {
      faults.reportCaught(family, text);
    } finally {
      // The file is deleted last, because map_batches keeps its task running until the file has
      // gone.
      Files.deleteIfExists(message.toPath());
    }
  }

  private void take(String text, WorkerFamily family, int process, String kind) throws IOException {
    if (kind.equals("probed")) {
      setup.noteProbed();
    } else if (kind.equals("unprobed")) {
      setup.noteUnprobed(text);
    } else if (kind.startsWith("context")) {
      noteContext(family, WorkerFault.of(family.worker, process, text));
    } else if (kind.equals("blocked")) {
      resultsWaitUntil = Threads.now() + 2 * settings.probeTimeout;
    } else if (kind.matches("dead|crash|hung") && family.dead == null) {
      WorkerFault fault = WorkerFault.of(family.worker, process, text);
      fault.hung = kind.equals("hung");
      // A program of the JVM's that crashes has no dead context to show, and its task hears of its
      // end.
      family.dead = kind.equals("crash") && !fault.isUnderPython() ? null : fault;
      family.deadSince = Threads.now();
    } else if (kind.equals("held") && family.dead != null) {
      Json.MAPPER.readerForUpdating(family.dead).readValue(text);
    } else if (kind.equals("works") && family.dead != null) {
      faults.gpuWorksAgain(family.dead);
    } else if (kind.equals("waited") && family.dead != null && !family.reported) {
      forgive(family, family.dead);
    } else if (kind.equals("failed") && !family.reported) {
      WorkerFault fault =
          family.dead != null ? family.dead : WorkerFault.of(family.worker, process, "");
      report(family, Json.MAPPER.readerForUpdating(fault).readValue(text), false);
    }
  }

  private void noteContext(WorkerFamily family, WorkerFault word) {
    if (!family.hasContext()) {
      word.nameGpuUnlessAssigned(identity);
    }
    if (family.contexts.stream().noneMatch(word.gpu()::isSameAs)) {
      family.contexts.add(word.gpu());
    }
    lacksTheLog |= word.logIsMissing();
    if (word.isUnderPython() && !family.isHooked() && !word.logIsComplete()) {
      setup.noteUnprobed("a worker ignores PYTHONPATH, as under PEX, so only a timer probes it");
    }
  }

  private void forgive(WorkerFamily family, WorkerFault fault) {
    family.dead = null;
    family.mayBeForgiven = false;
    fault.forgiven = true;
    fault.foundByTimer = true;
    fault.taskId = family.taskId();
    faults.report(fault);
  }

  private void report(WorkerFamily family, WorkerFault fault, boolean killWorker) {
    family.reported = true;
    family.mayBeForgiven = false;
    fault.taskId = family.isHooked() ? family.taskId() : fault.taskId;
    fault.rows = family.rows();
    if (!killWorker && fault.process != family.worker) {
      // The driver counts this fault, so that a child's fault in the next attempt does not fail the
      // task.
      faults.isARepeat(fault.taskId);
    }
    fault.foundByTimer = killWorker && settings.halts;

    if (settings.halts) {
      family.end(killWorker);
      evict(family);
    }
    faults.report(fault);
  }

  /** Spark 3 would give the next task a dead worker. Spark 4 would until its process had gone. */
  private void evict(WorkerFamily family) {
    if (settings.halts && family.taskId() == null) {
      features.run(Feature.IDLE_WORKERS, () -> IdleWorkers.evict(family.worker));
      long deadline = Threads.now() + settings.probeTimeout;
      while (!family.isGone() && Threads.now() < deadline) {
        LockSupport.parkNanos(1_000_000);
      }
    }
  }

  /** On a timer: deals with messages, and forgets workers that have gone. */
  synchronized void tick(LongPredicate isRunning) {
    setup.noteGpuInUse();
    readMessages(null);
    for (WorkerFamily family : new ArrayList<>(families.values())) {
      Long task = family.taskId();
      if (family.isGone()
          && (task == null || !isRunning.test(task))
          && (family.dead == null || family.reported)
          && family.probe().isEmpty()) {
        if (family.reported) {
          evict(family);
        }
        families.remove(family.worker);
        family.removeFiles();
      }
    }
  }

  /**
   * Returns the stacks of the task's Python processes, or null if it has none. It takes a while.
   */
  @Nullable PythonStacks look(long taskId, @Nullable PythonStacks before) {
    List<WorkerFamily> own = alive(taskId);
    return own.isEmpty() ? null : new PythonStacks(own, before);
  }

  /**
   * Ends a stalled task's Python processes, after the driver has heard why. The report gets their
   * last stacks.
   */
  synchronized void endStalled(long taskId, BiConsumer<WorkerFault, String> report) {
    List<WorkerFamily> own = alive(taskId);
    String stacks = PythonStacks.lastStacks(own);
    own.forEach(
        family -> {
          family.reported = true;
          family.end(true);
        });
    if (!own.isEmpty()) {
      WorkerFault fault = WorkerFault.of(own.get(0).worker, own.get(0).worker, "");
      fault.taskId = taskId;
      report.accept(fault, stacks);
    }
  }

  private List<WorkerFamily> alive(long taskId) {
    return of(taskId).filter(family -> !family.isGone()).collect(toList());
  }

  /**
   * In a container NVML gives the host's process ids, so there every process seems to be outside.
   */
  static String describe(int process) {
    List<Integer> line = ProcessTree.lineOf(process);
    if (line.isEmpty()) {
      return "process "
          + process
          + (process == ProcessTree.self()
              ? ", the executor's own JVM"
              : ", which the executor doesn't see among its children");
    }
    return "process "
        + process
        + (line.size() == 2 && ProcessTree.isAFork(process)
            ? ", a Python worker of this executor"
            : ", a child of this executor");
  }
}
