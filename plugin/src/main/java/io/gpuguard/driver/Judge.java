package io.gpuguard.driver;

import io.gpuguard.config.Settings;
import io.gpuguard.incident.Detection;
import io.gpuguard.incident.ExecutorStatus;
import io.gpuguard.incident.Incident;
import java.util.HashSet;
import java.util.Set;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * Rules on what executors and the scheduler report. Every job ends, because each incident counts
 * against something finite: a partition, a GPU or the backstop. It has no thread and no clock.
 */
final class Judge {
  private static final long SAME_FAULT_MILLIS = 10_000;

  final Fleet fleet = new Fleet();
  final Jobs jobs;
  final Quarantines quarantines;
  private final Settings settings;
  private final boolean quarantining;
  private final boolean hostsArePods;
  private final Breaker breaker;
  private boolean waiting;
  private long lastAtWork;

  /** Where hosts are pods, a host and address is a new name for the GPU at each launch. */
  Judge(Settings settings, boolean quarantining, boolean hostsArePods, Cluster cluster) {
    this.hostsArePods = hostsArePods;
    this.settings = settings;
    this.quarantining = quarantining;
    breaker = new Breaker(settings.maxIncidentsPerPartition);
    jobs = new Jobs(settings.maxIncidentsPerPartition, cluster);
    quarantines = new Quarantines(settings.quarantineTimeout, fleet, cluster);
  }

  /** Returns whether the executor is parked. */
  boolean status(ExecutorStatus status, long now) {
    Fleet.Member member = fleet.heardFrom(status.executorId, status.host, status.gpu, now);
    if (member == null) {
      return false;
    }
    member.status = status;
    if (quarantining && member.card != null && status.sickness != null) {
      quarantines.convict(member.card, status.sickness, now);
    }
    return quarantines.seat(member);
  }

  /** Sets the incident's {@code sameFaultAs}. It comes before {@link #rule}. */
  void link(Incident incident, long now) {
    Fleet.Member member = fleet.heardFrom(incident.executorId, incident.host, incident.gpu, now);
    Card card = fleet.identify(incident.host, incident.gpu, now);
    // Only an executor that was there before the first death can have died with it.
    if (card != null
        && member != null
        && member.joinedAt < card.lastFaultAt
        && now - card.lastFaultAt <= SAME_FAULT_MILLIS) {
      incident.sameFaultAs = card.lastFault;
    } else if (card != null) {
      card.lastFault = incident.id;
      card.lastFaultAt = now;
    }
  }

  void rule(Incident incident, long now) {
    if (incident.halted) {
      Card card = fleet.identify(incident.host, incident.gpu, now);
      fleet.left(incident.executorId);
      jobs.active().forEach(job -> job.lastIncident = incident.id);
      count(incident, quarantining ? card : null, now);
    }
  }

  private void count(Incident incident, @Nullable Card card, long now) {
    boolean echo = incident.sameFaultAs != null;
    if (card != null && incident.blame.convictsGpu()) {
      quarantines.convict(card, incident.blame.evidence, now);
    }
    if (card != null && card.standing == Card.Standing.CONVICTED) {
      if (!echo) {
        jobs.countUnblamed(incident, card.gpu.uuid != null || !hostsArePods ? card : null);
      }
      return;
    }
    boolean failedBeforeStart =
        incident.exception != null && incident.tasks.stream().noneMatch(t -> t.reporter);
    boolean blamesPartitions =
        !incident.tasks.isEmpty() && !failedBeforeStart && !incident.blame.bystander;
    if (blamesPartitions) {
      Breaker.Trip trip = breaker.count(incident, card, now);
      if (trip != null) {
        jobs.cancelStage(trip.stage, trip.reason);
      }
    }
    // RunningTasks of a job that has ended bound nothing, and will never succeed elsewhere.
    Set<Partition> live = blamesPartitions ? Partition.runningIn(incident) : new HashSet<>();
    live.removeIf(partition -> !jobs.use(partition.stage));
    if (!echo && live.isEmpty()) {
      jobs.countUnblamed(incident, null);
    }
    boolean diedUnused =
        !incident.ranTasks && !failedBeforeStart && incident.detectedBy != Detection.PROBE;
    if (card != null
        && !card.quarantined()
        && (!live.isEmpty() || diedUnused || incident.blame.bystander)) {
      if (echo) {
        quarantines.suspicions.extend(card, live);
      } else {
        quarantines.suspicions.add(card, live, incident.blame.bystander, now);
      }
      quarantines.review(card, now);
    }
  }

  void taskEnded(String executorId, Partition partition, boolean succeeded, long now) {
    fleet.taskEnded(executorId);
    lastAtWork = now;
    Fleet.Member member = fleet.member(executorId);
    if (succeeded
        && member != null
        && member.card != null
        && quarantines.suspicions.succeeded(partition, member.card)) {
      quarantines.reviewAll(now);
    }
  }

  Jobs.@Nullable Job jobEnded(int id, long now) {
    Jobs.Job job = jobs.ended(id);
    if (job != null && job.lastIncident != null) {
      Set<Integer> stages = new HashSet<>(job.stages);
      stages.removeIf(jobs::use);
      breaker.forget(stages);
      if (quarantines.suspicions.stagesEnded(stages)) {
        quarantines.reviewAll(now);
      }
    }
    return job;
  }

  /**
   * A job starves when GPUs are withheld and no task runs. Idle executors are no comfort: a barrier
   * stage may need more of them, and another resource profile can't use them.
   */
  void tick(long now) {
    boolean withholding = !quarantines.withheld().isEmpty();
    // The wait runs on through an expiry, or a GPU that is sick each time could restart it for
    // ever.
    waiting = (withholding || waiting) && !fleet.anyTaskRunning() && !jobs.active().isEmpty();
    if (!waiting) {
      lastAtWork = now;
    } else if (withholding) {
      endOverdueJobs(now);
    }
    quarantines.tick(now);
  }

  private void endOverdueJobs(long now) {
    for (Jobs.Job job : jobs.active()) {
      if (job.cancelled || now - Math.max(job.startedAt, lastAtWork) < settings.waitForGpu) {
        continue;
      }
      if (quarantines.dropSuspicion()) {
        lastAtWork = now;
      } else {
        jobs.cancel(
            job,
            "spark-gpu-guard found no usable GPU, or too few, within spark.gpuGuard.quarantine.waitForGpu ("
                + settings.waitForGpu
                + " ms). Quarantined:"
                + quarantines.withheld().stream()
                    .map(card -> "\n  " + card)
                    .collect(Collectors.joining()));
      }
    }
  }
}
