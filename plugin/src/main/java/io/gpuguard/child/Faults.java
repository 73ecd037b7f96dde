package io.gpuguard.child;

import io.gpuguard.config.Settings;
import io.gpuguard.device.GpuIdentity;
import io.gpuguard.protocol.GpuWorksAgain;
import io.gpuguard.record.Detection;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Json;
import io.gpuguard.shim.ProcessRecords;
import io.gpuguard.spark.Features;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Threads;
import io.gpuguard.task.RunningTask;
import io.gpuguard.task.RunningTasks;
import java.io.File;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Stream;
import org.apache.commons.io.FileUtils;
import org.apache.commons.lang3.ObjectUtils;
import org.jspecify.annotations.Nullable;

/**
 * Polls the records, and carries out what the {@link Supervisor} decides. Its caller keeps it to
 * one thread at a time.
 */
final class Faults implements Supervisor.Actions {
  static final long POLL_MILLIS = 2;
  static final long IDLE_POLL_MILLIS = 250;

  private final Settings settings;
  final ProcessRecords records;
  private final RunningTasks tasks;
  private final Children.Executor executor;
  private final GpuIdentity identity;
  private final Supervisor supervisor;
  private final BatchFindings findings;
  private final BestEffort reading = new BestEffort("could not read what map_batches has found");
  final Descriptions descriptions;
  final Endings endings;

  /** By serial, as they were at the last poll. */
  final Map<Long, ProcessRecord> processes = new LinkedHashMap<>();

  /**
   * By worker, the GPUs on which its processes have had contexts. It has no entry until one has
   * started CUDA.
   */
  final Map<Long, List<Gpu>> gpusUsed = new HashMap<>();

  /** By task, the incident for which its worker was ended, or would have been. */
  final Map<Long, Incident> incidentOfTask = new HashMap<>();

  /**
   * By the serial of a process that has met a fault, what ends with it. There is no entry where
   * that is the executor.
   */
  private final Map<Long, List<Integer>> families = new HashMap<>();

  private final Map<Long, String> incidentsInATrial = new HashMap<>();

  /** The latest poll's records, for the threads that must not wait for a report. */
  volatile List<ProcessRecord> latest = Collections.emptyList();

  private volatile int newsSeen;
  private volatile boolean aFaultWaits;

  Faults(
      Settings settings,
      Features features,
      ProcessRecords records,
      File home,
      GpuIdentity identity,
      RunningTasks tasks,
      Children.Executor executor) {
    this.tasks = tasks;
    this.settings = settings;
    this.records = records;
    this.executor = executor;
    this.identity = identity;
    supervisor = new Supervisor(settings, this);
    descriptions = new Descriptions(home, identity);
    findings = new BatchFindings(descriptions);
    endings = new Endings(records, features, settings.probeTimeout);
  }

  /** Returns whether a fault is still waiting for its incident. */
  boolean poll(long failedTask) {
    int news = records.awaitNews(0, 0);
    ProcessRecord.all(records).forEach(process -> processes.put(process.serial, process));
    List<ProcessRecord> supervised = new ArrayList<>();
    for (ProcessRecord process : new ArrayList<>(processes.values())) {
      noteGpus(process);
      if (process.batch == 0) {
        endings.detachIfItHasLeft(process, workerOf(process));
        supervised.add(process);
      } else if (!findings.note(process, workerOf(process))) {
        forget(process);
      }
    }
    supervised.stream().filter(process -> process.is("has_a_finding")).forEach(this::reportFinding);
    incidentOfTask.keySet().removeIf(task -> !tasks.has(task));
    aFaultWaits = supervisor.look(supervised, failedTask, Threads.now());
    latest = new ArrayList<>(processes.values());
    newsSeen = news;
    return aFaultWaits;
  }

  /** Any thread may call this and the next two. It returns at once if a record has changed. */
  void awaitNews() {
    boolean oneIsHeld =
        latest.stream()
            .anyMatch(
                process ->
                    process.holds && process.hasFaulted && process.isAlive && process.batch == 0);
    records.awaitNews(newsSeen, oneIsHeld ? POLL_MILLIS : IDLE_POLL_MILLIS);
  }

  /** Probes the idle workers, and returns whether a new task must wait for an incident. */
  boolean delaysATask() {
    return settings.halts && (aFaultWaits || records.askIdleWorkers() == ProcessRecords.FAULT);
  }

  /** The same for a result, given what the JVM's programs have answered. */
  boolean delaysAResult(int answer) {
    // In a trial no fault fails a task, and its incident must still name that task.
    return settings.halts ? answer == ProcessRecords.FAULT : records.awaitNews(0, 0) != newsSeen;
  }

  private @Nullable ProcessRecord workerOf(ProcessRecord process) {
    return processes.get(process.worker);
  }

  private void noteGpus(ProcessRecord process) {
    Collection<Gpu> gpus = process.gpus().values();
    // Libraries often touch device 0 in passing, so a mere context doesn't overrule Spark's
    // assignment.
    if (!identity.usesGpu()) {
      gpus.stream().limit(1).forEach(descriptions::name);
    }
    if (workerOf(process) != null && (process.is("is_watched") || !gpus.isEmpty())) {
      List<Gpu> used = gpusUsed.computeIfAbsent(process.worker, worker -> new ArrayList<>());
      gpus.stream().filter(gpu -> used.stream().noneMatch(gpu::isSameAs)).forEach(used::add);
    }
  }

  private void reportFinding(ProcessRecord worker) {
    reading.run(
        () -> {
          BatchFindings.Finding finding =
              Json.MAPPER.readValue(records.finding(worker.place), BatchFindings.Finding.class);
          Optional<RunningTask> task = tasks.find(worker.task);
          if (finding.note == null) {
            send(findings.incidentOf(finding, worker));
          } else if (task.isPresent()) {
            finding.note.stage = task.get().context.stageId();
            executor.tell(finding.note);
          }
        });
    records.clearFinding(worker.place);
  }

  @Override
  public boolean isRunning(long taskId) {
    return tasks.has(taskId);
  }

  @Override
  public void stopItsUsers(ProcessRecord process) {
    List<Integer> family = endings.familyOf(process, workerOf(process));
    if (family != null
        && tasks.runsAnotherThan(process.task)
        && Listeners.anyAmong(family.stream().skip(1))) {
      // A server that ends in mid-answer would look to another task like one that has finished.
      family = null;
    }
    if (family != null) {
      families.put(process.serial, family);
    }
    if (settings.halts && family != null) {
      endings.pause(family, process);
    } else if (settings.halts) {
      executor.beginHalt();
    }
  }

  private boolean usersAreStopped(ProcessRecord process) {
    return settings.halts && (families.containsKey(process.serial) || executor.tasksAreStopped());
  }

  @Override
  public void letItGoOn(ProcessRecord process) {
    if (process.number("order") != ProcessRecords.GO_ON && usersAreStopped(process)) {
      records.order(process.place, ProcessRecords.GO_ON);
    }
  }

  @Override
  public void report(ProcessRecord process) {
    ProcessRecord worker = workerOf(process);
    Incident found = descriptions.of(process, worker);
    descriptions.nameTheGpuOf(process);
    if (found.exit != null || found.detectedBy == Detection.NO_CONTEXT) {
      // Its task has failed already.
      families.put(process.serial, Collections.emptyList());
    }
    List<Integer> family = families.get(process.serial);
    long id = ObjectUtils.defaultIfNull(endings.idOf(process), (int) process.number("pid"));
    if (family == null) {
      found.program = new Incident.Program();
      found.program.pid = id;
      found.program.command = process.text("command");
    } else {
      found.pythonWorker = new Incident.Worker();
      found.pythonWorker.pid =
          !family.isEmpty() ? family.get(0) : worker != null ? worker.number("pid") : id;
      found.pythonWorker.ended = settings.halts;
      if (found.pythonWorker.pid != id) {
        found.pythonWorker.childPid = id;
        found.pythonWorker.childCommand = process.text("command");
      }
      if (settings.halts) {
        endings.kill(
            family,
            process.worker,
            found.tasks.isEmpty() ? ProcessRecords.NO_TASK : found.tasks.get(0).taskId);
        endings.evict(tasks::has);
      }
    }
    if (!settings.halts) {
      incidentsInATrial.put(process.serial, send(found).id);
    } else if (family == null) {
      executor.describeHalt(found);
    } else {
      send(found);
    }
  }

  private Incident send(Incident found) {
    Incident incident = executor.report(found);
    if (incident.pythonWorker != null && !incident.wasForgiven()) {

      incident.tasks.forEach(task -> incidentOfTask.put(task.taskId, incident));
    }
    return incident;
  }

  @Override
  public void end(ProcessRecord process) {
    if (usersAreStopped(process)) {
      records.order(process.place, ProcessRecords.END);
    } else if (process.is("works_again") && incidentsInATrial.containsKey(process.serial)) {
      executor.tell(
          new GpuWorksAgain(Objects.requireNonNull(incidentsInATrial.remove(process.serial))));
    }
  }

  @Override
  public void forget(ProcessRecord process) {
    FileUtils.deleteQuietly(descriptions.detailOf(process));
    records.free(process.place);
    Stream.of(processes, gpusUsed, families, incidentsInATrial)
        .forEach(bySerial -> bySerial.remove(process.serial));
    endings.forget(process);
  }
}
