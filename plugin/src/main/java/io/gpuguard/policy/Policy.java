package io.gpuguard.policy;

import static java.util.stream.Collectors.toList;

import io.gpuguard.config.Settings;
import io.gpuguard.policy.Executors.Executor;
import io.gpuguard.policy.GpuFailure.Attempt;
import io.gpuguard.policy.Jobs.Job;
import io.gpuguard.policy.KnownGpus.KnownGpu;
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

  private final Settings settings;
  private final Scheduler scheduler;

  private final Outcomes table = new Outcomes();
  private final Jobs jobs = new Jobs();
  private final Executors executors = new Executors();
  private final EccHistory eccHistory = new EccHistory();

  private final KnownGpus gpus;
  private final Cancellations cancellations;
  private final Quarantines quarantines;
  private final GpuRulings onGpus;
  private final JobRulings onJobs;
  private final GpuWaitLimit gpuWaitLimit;

  public Policy(Settings settings, Scheduler scheduler, Actions actions) {
    this.settings = settings;
    this.scheduler = scheduler;

    gpus = new KnownGpus(settings.hostsArePods);
    cancellations = new Cancellations(jobs, actions);
    quarantines = new Quarantines(settings, actions);
    onGpus =
        new GpuRulings(settings, scheduler, actions, table, jobs, executors, gpus, quarantines);
    onJobs = new JobRulings(settings, table, jobs, cancellations);
    gpuWaitLimit =
        new GpuWaitLimit(settings, actions, jobs, executors, quarantines, onGpus, cancellations);
  }

  /**
   * Returns the id of an earlier incident on the same GPU that had the same cause, if there is one.
   */
  public @Nullable String sameFaultAs(Incident incident, long now) {
    GpuFailure shared = table.sharedWith(true, gpuOf(incident, now), began(incident, now), now);
    return shared == null ? null : shared.id;
  }

  /**
   * Whether the tasks of this incident's stage have so far faulted together and succeeded alone.
   */
  public boolean faultsOnlyInCompany(Incident incident) {
    return settings.isolates
        && incident.tasks.size() > 1
        && incident.tasks.stream().anyMatch(task -> table.faultsOnlyInCompany(task.stage));
  }

  private @Nullable KnownGpu gpuOf(Incident incident, long now) {
    return gpus.accused(incident.host, incident.gpu, quarantines::hasEvidenceAgainst, now);
  }

  /** When the executor that the incident ended had started, or else when its task had. */
  private long began(Incident incident, long now) {
    Executor executor = executors.get(incident.executorId);
    return incident.what().endsExecutor
        ? executor == null ? now : executor.joinedAt
        : incident.tasks.stream().mapToLong(task -> began(task, now)).min().orElse(now);
  }

  private static long began(Incident.Task task, long now) {
    return now - (task.ranMillis == null ? 0 : task.ranMillis);
  }

  public void incident(Incident incident, long now) {
    List<Stage> stages = observe(now);
    KnownGpu gpu = gpuOf(incident, now);
    long began = began(incident, now);
    Executor executor = executors.get(incident.executorId);
    if (incident.what().endsExecutor && settings.halts) {
      executors.left(incident.executorId);
      table.lost(incident.executorId);
    } else if (executor != null && gpu != null && executor.gpus.size() <= 1) {
      // A Python worker may name the GPU before the executor's next status does.
      executor.worksOn(Arrays.asList(gpu));
    }
    for (Job job : jobs.where(any -> settings.halts && !incident.wasForgiven())) {
      job.halts += incident.halted ? 1 : 0;
      job.lastIncident = incident.id;
    }
    if (gpu != null) {
      String evidence =
          Boolean.TRUE.equals(incident.blame.proven)
              ? incident.blame.evidence
              : incident.exit != null ? eccHistory.crashed(gpu, now) : null;
      onGpus.quarantineOnEvidence(gpu, evidence, incident.health);
    }
    if (onJobs.involvesAnEndedJob(incident)) {
      return;
    } else if (incident.wasForgiven()) {
      enterAFaultThatItsTaskSurvived(incident, gpu, now);
      return;
    } else if (gpu == null || !quarantines.hasEvidenceAgainst(gpu)) {
      onGpus.changed(enter(incident, table.rowFor(incident.id, gpu, began, now)), now);
    }
    if (settings.halts) {
      onJobs.count(incident, executor, stages, now);
      onJobs.rule(
          incident,
          (partition, from) -> onGpus.canRun(partition, Collections.singleton(from), now),
          everyGpuFailsToStart(),
          now);
    }
    onGpus.placeAllRetries(now);
  }

  /**
   * Whether each executor that may still get tasks is on a GPU where an earlier one died before its
   * first task.
   */
  private boolean everyGpuFailsToStart() {
    List<GpuFailure.Attempt> failed = table.attemptsOf(Partition.START);
    return executors
        .all()
        .filter(executor -> executor.state == ExecutorState.WORKING)
        .allMatch(
            executor ->
                failed.stream().anyMatch(one -> Objects.equals(one.failure.gpu, executor.gpu())));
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
      Partition partition = jobs.partition(task.stage, task.partition);
      if (isAFault && gpu != null && !table.has(partition, task)) {
        GpuFailure row = table.rowFor(incident.id, gpu, began(task, now), now);
        row.touchedTheGpu = true;
        row.health = incident.health;
        table.add(row, partition, task).wentOn = true;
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
      Attempt ended = table.add(row, jobs.partition(task.stage, task.partition), task);
      ended.fault = fault;
      ended.wentOn = false;
      ended.endedAWorker = incident.what() == Incident.Kind.WORKER;
      boolean isARank = jobs.stage(task.stage).barrier;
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
      table.add(row, Partition.START, new Incident.Task()).fault = fault;
    }
    return row;
  }

  public void taskFailed(TaskFailure failure, long now) {
    Incident.Task task = failure.task;
    Partition partition = jobs.partition(task.stage, task.partition);
    Executor executor = executors.get(failure.executorId);
    KnownGpu gpu = executor == null ? null : executor.gpu();

    if (gpu != null && !table.has(partition, task) && !jobs.hasEnded(task.stage)) {
      observe(now);
      GpuFailure row = table.rowFor(null, gpu, began(task, now), now);
      row.reason = failure.reason;
      row.health = failure.health;
      row.touchedTheGpu |= failure.gpuUsedInstead == null;
      table.add(row, partition, task);
      onGpus.placeRetry(partition, now);
    }
  }

  public void taskStarted(String executorId, int stage, int index, long taskId, long now) {

    table.started(jobs.partition(stage, index), executorId, taskId);
    Executor executor = executors.get(executorId);
    if (executor != null) {
      executor.sent.keySet().removeIf(jobs::hasEnded);
      executor.sent.put(stage, now);
    }
  }

  public void taskSucceeded(String executorId, int stage, int index, long now) {
    if (jobs.hasEnded(stage)) {
      return;
    }
    Partition partition = jobs.partition(stage, index);
    jobs.using(stage).forEach(job -> job.noProgressLimit.succeeded(partition));
    Executor executor = executors.get(executorId);
    if (executor != null) {
      executor.lastStage = stage;
      executor.sent.remove(stage);
      executor.lastSuccessAt = now;
    }
    for (GpuFailure row : table.succeeded(partition, executor == null ? null : executor.gpu())) {

      onGpus.changed(row, now);
    }
  }

  public Duty status(ExecutorStatus status, long now) {
    Executor executor = executors.heard(status, now);
    if (executor == null) {
      return Duty.WORK;
    }
    KnownGpu gpu =
        status.deviceEvidence != null
            ? gpus.accused(status.host, status.gpu, quarantines::hasEvidenceAgainst, now)
            : gpus.likely(status.host, status.gpu, quarantines::hasEvidenceAgainst, now);
    executor.worksOn(
        Stream.concat(
                Stream.of(gpu),
                status.gpus.stream()
                    .map(
                        one -> gpus.likely(status.host, one, quarantines::hasEvidenceAgainst, now)))
            .filter(Objects::nonNull)
            .distinct()
            .collect(toList()));
    if (gpu != null && status.deviceEvidence != null) {
      onGpus.quarantineOnEvidence(
          status.evidenceIsAgainstHost ? gpus.wholeHost(status.host, now) : gpu,
          status.deviceEvidence,
          null);
    } else if (gpu != null && status.eccAtStart != null) {
      onGpus.quarantineOnEvidence(
          gpu, eccHistory.started(gpu, status.executorId, status.eccAtStart, now), null);
    }
    return onGpus.assign(executor, now);
  }

  /**
   * Takes all the quarantines in force that aren't this application's own, and the ids that
   * operators have released.
   */
  public void applySharedQuarantines(List<Quarantine> records, Set<String> released, long now) {
    quarantines.release(released);
    onGpus.applySharedQuarantines(records, now);
  }

  public void jobStarted(int id, Set<Integer> stages, long now) {
    jobs.started(id, stages, now);
  }

  /** A barrier job's last stage is being run again, under another id. */
  public void stageRunsAgain(int firstStage, int stage) {
    jobs.ranAgain(firstStage, stage);
  }

  /** Returns the id of the last incident in the job's life, unless the plugin cancelled it. */
  public @Nullable String jobEnded(int id, long now) {
    Job job = jobs.get(id);
    if (job == null) {
      return null;
    }
    table.stagesEnded(jobs.remove(job));
    onGpus.placeAllRetries(now);

    return cancellations.forget(job) ? null : job.lastIncident;
  }

  public void executorLeft(String id) {
    executors.left(id);
    table.lost(id);
  }

  /** Ends the waits and the quarantines that have run out, and forgets what is no longer needed. */
  public void tick(long now) {
    List<Stage> stages = observe(now);
    executors.forgetSilent(now);
    Set<KnownGpu> inUse = executors.gpusInUse();
    long past = now - settings.quarantineTimeout;
    Predicate<KnownGpu> gone =
        gpu -> gpu.lastSeen() < past && !inUse.contains(gpu) && !quarantines.remembers(gpu);
    table.forget(past, gone);
    onGpus.tick(now);
    gpus.forget(gone);
    eccHistory.forget(gone);
    gpuWaitLimit.enforce(stages, now);
    cancellations.enforce(stages, now);
  }

  /** A job's absence means that it has ended only on a Spark whose scheduler can be read. */
  private List<Stage> observe(long now) {
    List<Stage> stages = scheduler.stages();
    if (stages == null) {
      return Collections.emptyList();
    }
    jobs.observe(stages, now);
    jobs.longUnseen(now).forEach(job -> jobEnded(job.id, now));
    return stages;
  }

  public Suspect suspect(int stage, int index) {
    return settings.isolates
        ? Breaker.suspect(Breaker.strikes(table, jobs.partition(stage, index)))
        : Suspect.NONE;
  }

  public @Nullable ExecutorStatus lastStatus(String executorId) {
    Executor executor = executors.get(executorId);
    return executor == null ? null : executor.status;
  }

  /** How many halts the application has had since its oldest active job began. */
  public int haltsInOldestJob() {
    return jobs.where(any -> true).stream().mapToInt(job -> job.halts).max().orElse(0);
  }

  public List<Integer> jobsUsing(int stage) {
    return jobs.using(stage).stream().map(job -> job.id).limit(MAX_JOBS_NAMED).collect(toList());
  }

  /** The jobs that have been cancelled and have yet to end. */
  public Set<Integer> jobsBeingCancelled() {
    return cancellations.jobIds();
  }

  public List<ExecutorStatus> executors(Predicate<ExecutorState> which) {
    return executors.all().filter(e -> which.test(e.state)).map(e -> e.status).collect(toList());
  }

  public long quarantinedGpus() {
    return gpus.all()
        .filter(gpu -> settings.quarantines && !gpu.isWholeHost() && quarantines.holds(gpu))
        .count();
  }
}
