package io.gpuguard.driver.policy;

import io.gpuguard.config.Settings;
import io.gpuguard.driver.policy.Attribution.Target;
import io.gpuguard.driver.policy.Executors.Executor;
import io.gpuguard.driver.policy.Jobs.Job;
import io.gpuguard.driver.policy.KnownGpus.KnownGpu;
import io.gpuguard.driver.policy.Quarantines.Grounds;
import io.gpuguard.incident.ExecutorStatus;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Suspect;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * Decides what follows from each thing that executors and the scheduler report. Every job ends,
 * because each incident counts against something finite. Times are the caller's, in milliseconds.
 */
public final class Policy {
  private static final int MAX_JOBS_NAMED = 8;

  private final Settings settings;
  private final Scheduler scheduler;
  private final Jobs jobs = new Jobs();
  private final Executors executors = new Executors();
  private final SharedFaults sharedFaults = new SharedFaults();
  private final KnownGpus gpus;
  private final Cancellations cancellations;
  private final Breaker breaker;
  private final Backstop backstop;
  private final Quarantines quarantines;
  private final Trials trials;
  private final ParkedExecutors parked;
  private final Starvation starvation;

  public Policy(Settings settings, Scheduler scheduler, Actions actions) {
    this.settings = settings;
    this.scheduler = scheduler;
    gpus = new KnownGpus(settings.hostsArePods);
    cancellations = new Cancellations(jobs, actions);
    quarantines = new Quarantines(settings.quarantineTimeout, actions);
    trials = new Trials(settings.quarantineTimeout, quarantines, gpus, executors);
    breaker = new Breaker(settings, cancellations, trials);
    backstop = new Backstop(settings.maxIncidentsPerPartition, cancellations);
    parked = new ParkedExecutors(executors, quarantines, scheduler, actions);
    starvation = new Starvation(settings.waitForGpu, scheduler, executors, gpus, quarantines);
  }

  /** Decides whom an incident counts against, and does nothing about it yet. */
  public synchronized Attribution attribute(Incident incident, long now) {
    List<Stage> stages = scheduler.stages();
    jobs.observe(stages, now);
    KnownGpu gpu = gpus.accused(incident.host, incident.gpu, quarantines::isConvicted, now);
    Executor executor = executors.get(incident.executorId);
    // A worker's context is younger than its executor, and dies on its own.
    String sameFaultAs =
        gpu == null || incident.pythonWorker != null
            ? null
            : sharedFaults.note(incident.id, gpu, executor == null ? now : executor.joinedAt, now);
    KnownGpu accused = settings.quarantines ? gpu : null;
    boolean gpuIsGuilty =
        accused != null && (incident.blame.convictsGpu() || quarantines.isConvicted(accused));
    Target target =
        Attribution.targetOf(
            incident, gpuIsGuilty, stage -> jobs.hasEnded(stage) || cancellations.covers(stage));
    return new Attribution(
        incident, target, accused, jobsInvolvedIn(incident, stages), sameFaultAs);
  }

  /** Counts an incident against its target. */
  public synchronized void count(Attribution attribution, long now) {
    Incident incident = attribution.incident;
    if (attribution.target != Target.NOT_COUNTED) {
      jobs.sawIncident(incident.id);
    }
    if (incident.halted) {
      executors.left(incident.executorId);
    } else if (attribution.gpu != null) {
      executors.isOn(incident.executorId, attribution.gpu);
    }
    switch (attribution.target) {
      case GPU:
        countAgainstGpu(attribution, Objects.requireNonNull(attribution.gpu), now);
        break;
      case PARTITIONS:
        trials.suspect(attribution, Partition.runningIn(incident), now);
        breaker.strike(attribution, now);
        break;
      case WORKER:
        trials.suspect(attribution, Partition.runningIn(incident), now);
        break;
      case NEIGHBOUR:
      case UNUSED_GPU:
        trials.suspect(attribution, Collections.emptySet(), now);
        attribution.jobs.forEach(job -> backstop.count(job, attribution, now));
        break;
      case UNSTARTED_TASK:
      case NOBODY:
        attribution.jobs.forEach(job -> backstop.count(job, attribution, now));
        break;
      case LEFTOVER_TASK:
      case NOT_COUNTED:
        break;
    }
    if (quarantines.isWithheld(attribution.gpu)) {
      parked.updateAll();
    }
  }

  private void countAgainstGpu(Attribution attribution, KnownGpu gpu, long now) {
    convict(gpu, attribution.incident.blame.evidence, now);
    for (Job job : attribution.jobs) {
      if (attribution.sameFaultAs == null && !(gpus.isDistinct(gpu) && backstop.excuse(job, gpu))) {
        backstop.count(job, attribution, now);
      }
    }
  }

  /** Evidence needs no trial, and no cap holds it back. */
  private void convict(KnownGpu gpu, String evidence, long now) {
    if (!quarantines.isConvicted(gpu)) {
      quarantines.quarantine(gpu, Grounds.EVIDENCE, evidence, now);
      trials.forget(gpu);
      breaker.blame(gpu);
      parked.updateAll();
    }
  }

  /** The jobs that the backstop may count an incident against. */
  private List<Job> jobsInvolvedIn(Incident incident, List<Stage> stages) {
    Set<Integer> present = Attribution.stagesIn(incident);
    Set<Integer> sent = executors.stagesSent(incident.executorId);
    if (!incident.halted) {
      // Spark counts these failures itself.
      return Collections.emptyList();
    } else if (!present.isEmpty()) {
      return jobs.usingAny(present);
    } else if (!sent.isEmpty()) {
      // An idle executor may have died of any task that it ever ran.
      return sent.size() == 1 ? jobs.usingAny(sent) : Collections.emptyList();
    }
    // It was never used, which matters only to jobs for which no executor is at work.
    Set<Integer> served =
        stages.stream()
            .filter(s -> s.runningTasks > 0)
            .map(s -> s.profile)
            .collect(Collectors.toSet());
    return jobs.usingNone(
        stages.stream()
            .filter(s -> served.contains(s.profile))
            .map(s -> s.id)
            .collect(Collectors.toSet()));
  }

  /** Returns whether the executor's GPU is withheld. */
  public synchronized boolean status(ExecutorStatus status, long now) {
    String sickness = settings.quarantines ? status.sickness : null;
    KnownGpu gpu =
        sickness != null
            ? gpus.accused(status.host, status.gpu, quarantines::isConvicted, now)
            : gpus.likely(status.host, status.gpu, quarantines::isConvicted, now);
    Executor executor = executors.heard(status, gpu, now);
    if (executor != null && gpu != null && sickness != null) {
      convict(gpu, sickness, now);
    }
    return executor != null && parked.update(executor);
  }

  /** Null unless the partition should run alone. */
  public synchronized @Nullable Suspect suspect(Partition partition) {
    return breaker.suspect(partition);
  }

  public synchronized void jobStarted(int id, Set<Integer> stages, long now) {
    jobs.started(id, stages, now);
  }

  /** Returns the id of the last incident in the job's life, unless the plugin cancelled it. */
  public synchronized @Nullable String jobEnded(int id) {
    Job job = jobs.get(id);
    if (job == null) {
      return null;
    }
    jobs.markEnded(forget(job));
    notifyAll();
    return cancellations.ended(job) ? null : job.lastIncident();
  }

  /** Returns the stages that no other job needs. */
  private Set<Integer> forget(Job job) {
    Set<Integer> stages = jobs.remove(job);
    if (job.incidents() > 0) {
      breaker.forget(stages);
      trials.stagesEnded(stages);
      backstop.forget(job);
    }
    return stages;
  }

  public synchronized void taskStarted(
      String executorId, Partition partition, int attempt, long now) {
    executors.taskSent(executorId, partition.stage);
    if (backstop.isLastAttempt(attempt)) {
      jobs.using(partition.stage)
          .forEach(job -> backstop.lastAttemptStarted(job, partition, attempt, now));
    }
  }

  public synchronized void taskSucceeded(String executorId, Partition partition, long now) {
    breaker.succeeded(partition);
    Executor executor = executors.get(executorId);
    KnownGpu gpu = executor == null ? null : executor.gpu();
    if (gpu != null) {
      trials.succeeded(partition, gpu, now);
    }
  }

  public synchronized void executorLeft(String id) {
    executors.left(id);
  }

  /** Lets time pass: waits run out, quarantines expire, and what is no longer needed goes. */
  public synchronized void tick(long now) {
    List<Stage> stages = scheduler.stages();
    jobs.observe(stages, now);
    List<Stage> starved = starvation.overdue(stages, now);
    if (!starved.isEmpty() && trials.giveUp()) {
      starvation.restart();
    } else {
      for (Stage stage : starved) {
        jobs.using(stage.id)
            .forEach(job -> cancellations.cancelJob(job, starvation.explain(), now));
      }
    }
    cancellations.enforce(stages, now);
    quarantines.expire(now);
    trials.tick(now);
    parked.updateAll();
    forgetThePast(now);
  }

  private void forgetThePast(long now) {
    for (Job job : jobs.longUnseen(now)) {
      forget(job);
      cancellations.ended(job);
    }
    executors.forgetSilent(now);
    sharedFaults.expire(now);
    Set<KnownGpu> inUse = executors.gpusInUse();
    gpus.forget(
        gpu ->
            now - gpu.lastSeen() > settings.quarantineTimeout
                && !inUse.contains(gpu)
                && !quarantines.remembers(gpu));
  }

  public synchronized List<Integer> jobsUsing(int stage) {
    return jobs.using(stage).stream()
        .map(job -> job.id)
        .limit(MAX_JOBS_NAMED)
        .collect(Collectors.toList());
  }

  /** The jobs that have been cancelled and have yet to end. Each end notifies this monitor. */
  public synchronized Set<Integer> jobsBeingCancelled() {
    return cancellations.jobIds();
  }

  public synchronized List<ExecutorStatus> executors() {
    return executors.all().stream().map(Executor::status).collect(Collectors.toList());
  }

  public synchronized Set<String> parkedExecutors() {
    return parked.ids();
  }

  public synchronized long quarantinedGpus() {
    return quarantines.withheld().stream().filter(quarantines::isQuarantined).count();
  }
}
