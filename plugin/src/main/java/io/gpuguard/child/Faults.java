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
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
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
    supervisor = new Supervisor(settings, tasks::has, this);
    descriptions = new Descriptions(home, identity);
    findings = new BatchFindings(descriptions);
    endings = new Endings(records, features, settings.probeTimeout);
  }

  /** Returns whether a fault is still waiting for its incident. */
  boolean poll(long failedTask) {
    int news = records.awaitNews(0, 0);
    ProcessRecord.all(records)
        .forEach(process -> processes.merge(process.serial, process, ProcessRecord::followedBy));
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
    ProcessRecord worker = workerOf(process);
    if (worker != null && (process.is("is_watched") || !gpus.isEmpty())) {
      List<Gpu> used = ObjectUtils.defaultIfNull(worker.notes.gpusUsed, new ArrayList<>());
      worker.notes.gpusUsed = used;
      gpus.stream().filter(gpu -> used.stream().noneMatch(gpu::isSameAs)).forEach(used::add);
    }
  }

  private void reportFinding(ProcessRecord worker) {
    reading.run(
        () -> {
          BatchFindings.Finding finding =
              Json.MAPPER.readValue(worker.text("finding"), BatchFindings.Finding.class);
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
  public void stopItsUsers(ProcessRecord process) {
    List<Integer> family = endings.familyOf(process, workerOf(process));
    if (family != null
        && tasks.runsAnotherThan(process.task)
        && family.stream().skip(1).anyMatch(Listeners::listens)) {
      // A server that ends in mid-answer would look to another task like one that has finished.
      family = null;
    }
    process.notes.family = family;
    if (settings.halts) {
      if (family != null) {
        endings.pause(family, process);
      } else {
        executor.beginHalt();
      }
    }
  }

  private boolean usersAreStopped(ProcessRecord process) {
    return settings.halts && (process.notes.family != null || executor.tasksAreStopped());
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
      process.notes.family = Collections.emptyList();
    }
    List<Integer> family = process.notes.family;
    long id = ObjectUtils.defaultIfNull(process.id(), (int) process.number("pid"));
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
      if (found.pythonWorker.ended) {
        long task = found.tasks.isEmpty() ? ProcessRecords.NO_TASK : found.tasks.get(0).taskId;
        endings.kill(family, process.worker, task);
        endings.evict(tasks::has);
      }
    }
    if (family == null && settings.halts) {
      executor.describeHalt(found);
    } else {
      process.notes.incidentId = send(found).id;
    }
  }

  private Incident send(Incident found) {
    Incident incident = executor.report(found);
    if (incident.pythonWorker != null && !incident.wasForgiven()) {
      for (Incident.Task task : incident.tasks) {
        tasks.find(task.taskId).ifPresent(running -> running.workersIncident = incident);
      }
    }
    return incident;
  }

  @Override
  public void end(ProcessRecord process) {
    if (usersAreStopped(process)) {
      records.order(process.place, ProcessRecords.END);
    } else if (process.is("works_again") && process.notes.incidentId != null) {
      // Only in a trial does a process outlive its incident.
      GpuWorksAgain news = new GpuWorksAgain(process.notes.incidentId);
      Threads.start("helper", () -> executor.tell(news));
      process.notes.incidentId = null;
    }
  }

  @Override
  public void forget(ProcessRecord process) {
    FileUtils.deleteQuietly(descriptions.detailOf(process));
    records.free(process.place);
    processes.remove(process.serial);
  }
}
