package io.gpuguard.driver.policy;

import io.gpuguard.config.Settings;
import io.gpuguard.driver.policy.Attribution.Target;
import io.gpuguard.driver.policy.Executors.Executor;
import io.gpuguard.driver.policy.Jobs.Job;
import io.gpuguard.driver.policy.KnownGpus.KnownGpu;
import io.gpuguard.driver.policy.Quarantines.Grounds;
import io.gpuguard.incident.Detection;
import io.gpuguard.incident.Gpu;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Quarantine;
import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.protocol.Suspect;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import org.apache.spark.storage.BlockManagerId;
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

  private final EccHistory eccHistory = new EccHistory();
  private final KnownGpus gpus;
  private final Cancellations cancellations;
  private final Attributions attributions;
  private final Breaker breaker;
  private final Backstop backstop;
  private final Quarantines quarantines;
  private final Trials trials;
  private final Hearsay hearsay;
  private final ParkedExecutors parked;
  private final Starvation starvation;

  public Policy(Settings settings, Scheduler scheduler, Actions actions) {
    this.settings = settings;
    this.scheduler = scheduler;
    gpus = new KnownGpus(settings.hostsArePods);
    cancellations = new Cancellations(jobs, actions);
    quarantines = new Quarantines(settings.quarantineTimeout, actions);
    trials = new Trials(settings.quarantineTimeout, quarantines, gpus, executors);
    hearsay =
        new Hearsay(
            settings.sharesQuarantines, settings.hostsArePods, quarantines, trials, executors);
    attributions = new Attributions(settings, jobs, cancellations, executors, gpus, quarantines);
    breaker = new Breaker(settings, cancellations, trials);
    backstop = new Backstop(settings.maxIncidentsPerPartition, cancellations);
    parked = new ParkedExecutors(executors, quarantines, scheduler, actions);
    starvation = new Starvation(settings.waitForGpu, scheduler, executors, gpus, quarantines);
  }

  /** False for a second report of one executor's death, whichever side makes it. */
  public synchronized boolean isNews(Incident incident) {
    return incident.executorLivesOn() || executors.died(incident.executorId);
  }

  /** Decides whom an incident counts against, and does nothing about it yet. */
  public synchronized Attribution attribute(Incident incident, long now) {
    List<Stage> stages = scheduler.stages();
    jobs.observe(stages, now);
    return attributions.of(incident, stages, now);
  }

  /** Counts an incident against its target. */
  public synchronized void count(Attribution attribution, long now) {
    Incident incident = attribution.incident;
    if (attribution.target != Target.NOT_COUNTED) {
      jobs.sawIncident(incident.id, incident.halted);
    }
    if (incident.halted || (settings.halts && incident.detectedBy == Detection.FAILED_START)) {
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
      case DOUBTED_GPU:
      case CHARGED_TASKS:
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
      case NOT_COUNTED:
        if (settings.quarantineEnabled && Attributions.convicts(incident)) {
          KnownGpu gpu = gpus.accused(incident.host, incident.gpu, quarantines::isConvicted, now);
          convictIf(gpu, incident.blame.evidence, now);
        }
        break;
      case LEFTOVER_TASK:
        break;
    }
    if (incident.exit != null && attribution.gpu != null) {
      convictIf(attribution.gpu, eccHistory.crashed(attribution.gpu, now), now);
    }
    if (quarantines.isWithheld(attribution.gpu)) {
      parked.updateAll();
    }
  }

  private void countAgainstGpu(Attribution attribution, KnownGpu gpu, long now) {
    convictIf(gpu, attribution.incident.blame.evidence, now);
    for (Job job : attribution.jobs) {
      if (attribution.sameFaultAs == null && !(gpus.isDistinct(gpu) && backstop.excuse(job, gpu))) {
        backstop.count(job, attribution, now);
      }
    }
  }

  /** Evidence needs no trial, and no cap holds it back. */
  private void convictIf(@Nullable KnownGpu gpu, @Nullable String evidence, long now) {
    if (gpu == null || evidence == null || quarantines.isConvicted(gpu)) {
      return;
    } else if (!settings.halts) {
      quarantines.pretend(gpu, evidence, now);
    } else {
      quarantines.quarantine(gpu, Grounds.EVIDENCE, evidence, now);
      trials.forget(gpu);
      breaker.blame(gpu);
      parked.updateAll();
    }
  }

  /** Returns whether the executor's GPU is withheld. */
  public synchronized boolean status(ExecutorStatus status, long now) {
    boolean heeded = settings.halts ? settings.quarantines : settings.quarantineEnabled;
    String sickness = heeded ? status.sickness : null;
    List<KnownGpu> several = new ArrayList<>();
    for (Gpu one : status.gpus) {
      KnownGpu known = gpus.likely(status.host, one, quarantines::isConvicted, now);
      if (known != null) {
        several.add(known);
      }
    }
    KnownGpu gpu =
        sickness != null
            ? gpus.accused(status.host, status.gpu, quarantines::isConvicted, now)
            : gpus.likely(status.host, status.gpu, quarantines::isConvicted, now);
    gpu = gpu == null && sickness == null && !several.isEmpty() ? several.get(0) : gpu;
    Executor executor = executors.heard(status, gpu, several, now);
    if (executor == null) {
      return false;
    } else if (gpu != null && sickness != null) {
      convictIf(status.sicknessIsTheHosts ? gpus.wholeHost(status.host, now) : gpu, sickness, now);
    } else if (gpu != null && settings.quarantines && status.eccAtStart != null) {
      convictIf(gpu, eccHistory.started(gpu, status.executorId, status.eccAtStart, now), now);
    }
    // Its coming may be what lets another executor's GPU be spared.
    if (status.starting && hearsay.review(now)) {
      parked.updateAll();
    }
    return parked.update(executor);
  }

  /** Whether a starting executor whose GPU is not withheld should ask again before it works. */
  public synchronized boolean isUndecided(String executorId, long now) {
    Executor executor = executors.get(executorId);
    return executor != null && hearsay.isUndecided(executor, now);
  }

  /** All the quarantines in force that aren't this application's own. */
  public synchronized void othersWithhold(List<Quarantine> records, long now) {
    hearsay.heard(records);
    hearsay.review(now);
    parked.updateAll();
  }

  /** Ends one of this application's own quarantines. */
  public synchronized void operatorReleased(Quarantine record) {
    for (KnownGpu gpu : quarantines.withheld()) {
      if (gpu.isWholeHost() == record.takesWholeHost()
          && record.covers(gpu.host(), gpu.identity())) {
        quarantines.pardon(gpu);
      }
    }
    parked.updateAll();
  }

  public synchronized @Nullable ExecutorStatus lastStatus(String executorId) {
    Executor executor = executors.get(executorId);
    return executor == null ? null : executor.status();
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
    attributions.expire(now);
    Set<KnownGpu> inUse = executors.gpusInUse();
    Predicate<KnownGpu> past =
        gpu ->
            now - gpu.lastSeen() > settings.quarantineTimeout
                && !inUse.contains(gpu)
                && !quarantines.remembers(gpu);
    gpus.forget(past);
    eccHistory.forget(past);
  }

  /** In the whole application, since the oldest of the active jobs began. */
  public synchronized int haltsInOldestJob() {
    return jobs.haltsInOldest();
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

  public synchronized List<BlockManagerId> executorsThatTakeBlocks() {
    Set<String> idle = parked.ids();
    return executors.all().stream()
        .filter(executor -> executor.status().takesBlocksAt != null && !idle.contains(executor.id))
        .map(executor -> Objects.requireNonNull(executor.status().takesBlocksAt))
        .collect(Collectors.toCollection(ArrayList::new));
  }

  public synchronized Set<String> parkedExecutors() {
    return parked.ids();
  }

  public synchronized long quarantinedGpus() {
    return quarantines.withheld().stream().filter(quarantines::isQuarantined).count();
  }
}
