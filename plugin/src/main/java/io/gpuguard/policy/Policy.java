package io.gpuguard.policy;

import static java.util.stream.Collectors.toList;
import static java.util.stream.Collectors.toSet;

import io.gpuguard.config.Settings;
import io.gpuguard.policy.Executors.Executor;
import io.gpuguard.policy.GpuFailure.Attempt;
import io.gpuguard.policy.Jobs.Job;
import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.protocol.ExecutorStatus.Duty;
import io.gpuguard.protocol.Suspect;
import io.gpuguard.protocol.TaskFailure;
import io.gpuguard.record.Blame;
import io.gpuguard.record.Detection;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.RootCauses;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Decides whether a partition or a GPU is to blame for faults and failures, and what to do about
 * it.
 *
 * <p>It enters what the executors and Spark's scheduler report in one table, {@link Outcomes}:
 * which partitions ran on which GPU, and how each attempt ended. These cases are then told apart:
 *
 * <ul>
 *   <li>A partition kills the context wherever it runs. {@link Breaker} has it run alone, and then
 *       fails its job.
 *   <li>A partition fails twice on one GPU. {@link RetryPlacement} sends its next attempt to
 *       another.
 *   <li>NVML or the CUDA code shows that a GPU is bad. {@link GpuRulings} quarantines it until it
 *       is released.
 *   <li>Work fails on one GPU and succeeds on others. {@link Outliers} has that GPU quarantined for
 *       a time.
 *   <li>Halts keep undoing a job's work, with nobody to blame. {@link NoProgressLimit} fails the
 *       job.
 *   <li>A job lacks only quarantined GPUs. {@link GpuWaitLimit} ends its wait.
 * </ul>
 *
 * <p>Threading: only the thread of the driver's event queue calls it, so nothing in this package
 * has a lock. The policy starts no thread and reads no clock. Times are the caller's, in
 * milliseconds.
 *
 * <p>Its state is bounded, because applications run for months. What it knows of a partition or a
 * job goes when the job ends. The table keeps 1,000 failures at most, each for quarantine.timeout.
 * A GPU is forgotten that long after its last executor, unless it is quarantined.
 */
public final class Policy {
  private static final int MAX_JOBS_NAMED = 8;

  private final Application app;
  private final GpuRulings onGpus;
  private final JobRulings onJobs;
  private final GpuWaitLimit gpuWaitLimit;

  public Policy(Settings settings, Scheduler scheduler, Actions actions) {
    app = new Application(settings, scheduler, actions);
    onGpus = new GpuRulings(app);
    onJobs = new JobRulings(app);
    gpuWaitLimit = new GpuWaitLimit(app, onGpus, onJobs);
  }

  /**
   * Returns the id of an earlier incident on the same GPU that had the same cause, if there is one.
   */
  public @Nullable String sameFaultAs(Incident incident, long now) {
    KnownGpu gpu = app.gpus.accused(incident.host, incident.gpu, now);
    GpuFailure shared = app.table.sharedWith(true, gpu, began(incident, now), now);
    return shared == null ? null : shared.id;
  }

  /**
   * Whether the tasks of this incident's stage have so far faulted together and succeeded alone.
   */
  public boolean faultsOnlyInCompany(Incident incident) {
    return app.settings.isolates
        && incident.tasks.size() > 1
        && incident.tasks.stream().anyMatch(task -> app.table.faultsOnlyInCompany(task.stage));
  }

  /** When the executor that the incident ended had started, or else when its task had. */
  private long began(Incident incident, long now) {
    Executor executor = app.executors.get(incident.executorId);
    return incident.what().endsExecutor
        ? executor == null ? now : executor.joinedAt
        : incident.tasks.stream().mapToLong(task -> began(task, now)).min().orElse(now);
  }

  private static long began(Incident.Task task, long now) {
    return now - (task.ranMillis == null ? 0 : task.ranMillis);
  }

  public void incident(Incident incident, long now) {
    List<Stage> stages = observe(now);
    KnownGpu gpu = app.gpus.accused(incident.host, incident.gpu, now);
    long began = began(incident, now);
    boolean wasEnforced = incident.trial == null;
    Executor executor = app.executors.get(incident.executorId);
    if (incident.what().endsExecutor && wasEnforced) {
      executorLeft(incident.executorId);
    } else if (executor != null && gpu != null && executor.gpus.size() <= 1) {
      // A Python worker may name the GPU before the executor's next status does.
      executor.worksOn(Arrays.asList(gpu));
    }
    for (Job job : app.jobs.where(any -> wasEnforced && !incident.wasForgiven())) {
      job.halts += incident.halted ? 1 : 0;
      job.lastIncident = incident.id;
    }
    if (gpu != null) {
      String evidence =
          Boolean.TRUE.equals(incident.blame.proven)
              ? incident.blame.evidence
              : incident.exit != null ? gpu.ecc.crashed(now) : null;
      onGpus.quarantineOnEvidence(gpu, evidence, incident.health);
    }
    if (onJobs.involvesAnEndedJob(incident)) {
      return;
    } else if (incident.wasForgiven()) {
      enterAFaultThatItsTaskSurvived(incident, gpu, now);
      return;
    } else if (gpu == null || !gpu.isConvicted()) {
      onGpus.changed(enter(incident, app.table.rowFor(incident.id, gpu, began, now)), now);
    }
    if (wasEnforced) {
      onJobs.count(incident, executor, stages, now);
      onJobs.rule(incident, now);
    }
    onGpus.placeAllRetries(now);
  }

  /**
   * The comparison counts tasks, so a task's later faults add nothing. The memory killer says
   * nothing about a GPU, nor does a call that was too large.
   */
  private void enterAFaultThatItsTaskSurvived(Incident incident, @Nullable KnownGpu gpu, long now) {
    boolean isAFault =
        (incident.exit == null || incident.exit.signal != null)
            && Objects.requireNonNull(incident.pythonWorker).batchSizeThatWorked == null;
    for (Incident.Task task : incident.tasks) {
      Partition partition = app.jobs.partition(task.stage, task.partition);
      if (isAFault && gpu != null && !app.table.has(partition, task)) {
        GpuFailure row = app.table.rowFor(incident.id, gpu, began(task, now), now);
        row.touchedTheGpu = true;
        row.health = incident.health;
        app.table.add(row, partition, task).wentOn = true;
      }
    }
  }

  private GpuFailure enter(Incident incident, GpuFailure row) {
    row.lostAnExecutor |= incident.what().endsExecutor;
    row.touchedTheGpu = true;
    row.health = incident.health;
    row.reason =
        incident.blame.target == Blame.Target.APPLICATION ? row.reason : incident.blame.evidence;
    RootCauses.Brief fault = new RootCauses.Brief(incident);
    // A task that failed before it began is the likelier cause, and has no known partition.
    for (Incident.Task task :
        incident.unstartedStage == null ? incident.tasks : Collections.<Incident.Task>emptyList()) {
      Attempt ended = app.table.add(row, app.jobs.partition(task.stage, task.partition), task);
      ended.fault = fault;
      ended.wentOn = false;
      ended.endedAWorker = incident.what() == Incident.Kind.WORKER;
      boolean isARank = app.jobs.stage(task.stage).barrier;
      // A rank can't be run alone, so reporting the fault is the most that can single it out.
      ended.alone =
          (incident.faultedAlone() || (isARank && task.reporter)) && !incident.blame.bystander;
      ended.tally.faultedAlone |= ended.alone;
      // Spark counts a Python worker's failure itself. The breaker counts what Spark doesn't: a
      // stalled task that runs again at no charge, and the runs of a barrier job.
      ended.strikes =
          incident.what().endsExecutor || incident.detectedBy == Detection.STALL || isARank;
    }
    if (!incident.ranTasks && incident.unstartedStage == null && incident.what().endsExecutor) {
      app.table.add(row, Partition.START, new Incident.Task()).fault = fault;
    }
    return row;
  }

  public void taskFailed(TaskFailure failure, long now) {
    Incident.Task task = failure.task;
    Partition partition = app.jobs.partition(task.stage, task.partition);
    Executor executor = app.executors.get(failure.executorId);
    KnownGpu gpu = executor == null ? null : executor.gpu();

    if (gpu != null && !app.table.has(partition, task) && !app.jobs.hasEnded(task.stage)) {
      observe(now);
      GpuFailure row = app.table.rowFor(null, gpu, began(task, now), now);
      row.reason = failure.reason;
      row.health = failure.health;
      row.touchedTheGpu |= failure.gpuUsedInstead == null;
      app.table.add(row, partition, task);
      onGpus.placeRetry(partition, now);
    }
  }

  public void taskStarted(String executorId, int stage, int index, long taskId, long now) {
    app.table.started(app.jobs.partition(stage, index), executorId, taskId);
    Executor executor = app.executors.get(executorId);
    if (executor != null) {
      executor.sent.keySet().removeIf(app.jobs::hasEnded);
      executor.sent.put(stage, now);
    }
  }

  public void taskSucceeded(String executorId, int stage, int index, long now) {
    if (app.jobs.hasEnded(stage)) {
      return;
    }
    Partition partition = app.jobs.partition(stage, index);
    app.jobs.using(stage).forEach(job -> job.noProgressLimit.succeeded(partition));
    Executor executor = app.executors.get(executorId);
    if (executor != null) {
      executor.lastStage = stage;
      executor.sent.remove(stage);
      executor.lastSuccessAt = now;
    }
    for (GpuFailure row :
        app.table.succeeded(partition, executor == null ? null : executor.gpu())) {
      onGpus.changed(row, now);
    }
  }

  public Duty status(ExecutorStatus status, long now) {
    Executor executor = app.executors.heard(status, now);
    if (executor == null) {
      return Duty.WORK;
    }
    KnownGpu gpu =
        status.deviceEvidence != null
            ? app.gpus.accused(status.host, status.gpu, now)
            : app.gpus.likely(status.host, status.gpu, now);
    Stream<KnownGpu> others =
        status.gpus.stream().map(one -> app.gpus.likely(status.host, one, now));
    executor.worksOn(
        Stream.concat(Stream.of(gpu), others)
            .filter(Objects::nonNull)
            .distinct()
            .collect(toList()));
    if (gpu != null && status.deviceEvidence != null) {
      onGpus.quarantineOnEvidence(
          status.evidenceIsAgainstHost ? app.gpus.wholeHost(status.host, now) : gpu,
          status.deviceEvidence,
          null);
    } else if (gpu != null && status.eccAtStart != null) {
      onGpus.quarantineOnEvidence(
          gpu, gpu.ecc.started(status.executorId, status.eccAtStart, now), null);
    }
    return onGpus.assign(executor, now);
  }

  /**
   * Takes all the quarantines in force that aren't this application's own, and the ids that
   * operators have released.
   */
  public void applySharedQuarantines(List<Quarantine> records, Set<String> released, long now) {
    onGpus.applySharedQuarantines(records, released, now);
  }

  public void jobStarted(int id, Set<Integer> stages, long now) {
    app.jobs.started(id, stages, now);
  }

  /** A barrier job's last stage is being run again, under another id. */
  public void stageRunsAgain(int firstStage, int stage) {
    app.jobs.ranAgain(firstStage, stage);
  }

  /** Returns the id of the last incident in the job's life, unless the plugin cancelled it. */
  public @Nullable String jobEnded(int id, long now) {
    Job job = app.jobs.get(id);
    if (job == null) {
      return null;
    }
    app.table.stagesEnded(app.jobs.remove(job));
    onGpus.placeAllRetries(now);
    return job.isCancelled() ? null : job.lastIncident;
  }

  public void executorLeft(String id) {
    app.executors.left(id);
    app.table.lost(id);
  }

  /** Ends the waits and the quarantines that have run out, and forgets what is no longer needed. */
  public void tick(long now) {
    List<Stage> stages = observe(now);
    app.executors.forgetSilent(now);
    Set<KnownGpu> inUse = app.executors.gpusInUse();
    long past = now - app.settings.quarantineTimeout;
    Predicate<KnownGpu> gone =
        gpu -> gpu.lastSeen < past && !inUse.contains(gpu) && !gpu.mustBeRemembered();
    app.table.forget(past, gone);
    onGpus.tick(now);
    app.gpus.forget(gone);
    gpuWaitLimit.enforce(stages, now);
    stages.forEach(stage -> onJobs.abortIfOverdue(stage, now));
  }

  /** A job's absence means that it has ended only on a Spark whose scheduler can be read. */
  private List<Stage> observe(long now) {
    List<Stage> stages = app.scheduler.stages();
    if (stages == null) {
      return Collections.emptyList();
    }
    app.jobs.observe(stages, now);
    app.jobs.longUnseen(now).forEach(job -> jobEnded(job.id, now));
    return stages;
  }

  public Suspect suspect(int stage, int index) {
    return app.settings.isolates
        ? Breaker.suspect(app.table.strikes(app.jobs.partition(stage, index)))
        : Suspect.NONE;
  }

  public @Nullable ExecutorStatus lastStatus(String executorId) {
    Executor executor = app.executors.get(executorId);
    return executor == null ? null : executor.status;
  }

  /** How many halts the application has had since its oldest active job began. */
  public int haltsInOldestJob() {
    return app.jobs.where(any -> true).stream().mapToInt(job -> job.halts).max().orElse(0);
  }

  public List<Integer> jobsUsing(int stage) {
    return app.jobs.using(stage).stream()
        .map(job -> job.id)
        .limit(MAX_JOBS_NAMED)
        .collect(toList());
  }

  /** The jobs that have been cancelled and have yet to end. */
  public Set<Integer> jobsBeingCancelled() {
    return app.jobs.where(Job::isCancelled).stream().map(job -> job.id).collect(toSet());
  }

  public List<ExecutorStatus> executors(Predicate<ExecutorState> which) {
    return app.executors
        .all()
        .filter(e -> which.test(e.state))
        .map(e -> e.status)
        .collect(toList());
  }

  public long quarantinedGpus() {
    return app.gpus
        .all()
        .filter(gpu -> app.settings.quarantines && !gpu.isWholeHost() && gpu.isQuarantined())
        .count();
  }
}
