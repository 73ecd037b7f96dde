package io.gpuguard.policy;

import static java.util.stream.Collectors.toSet;

import io.gpuguard.config.Settings;
import io.gpuguard.policy.Executors.Executor;
import io.gpuguard.policy.GpuFailure.Attempt;
import io.gpuguard.policy.Jobs.Job;
import io.gpuguard.policy.KnownGpus.KnownGpu;
import io.gpuguard.record.Incident;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.BiPredicate;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Fails the jobs that {@link Breaker} or {@link NoProgressLimit} says must end. */
final class JobRulings {
  private static final Logger LOG = LoggerFactory.getLogger(JobRulings.class);
  private final Settings settings;
  private final Outcomes table;
  private final Jobs jobs;
  private final Cancellations cancellations;

  JobRulings(Settings settings, Outcomes table, Jobs jobs, Cancellations cancellations) {
    this.settings = settings;
    this.table = table;
    this.jobs = jobs;
    this.cancellations = cancellations;
  }

  /**
   * Whether a task of a job that has ended was running. It may be the cause, and it will not run
   * again.
   */
  boolean involvesAnEndedJob(Incident incident) {
    return (incident.unstartedStage != null
            ? Stream.of(incident.unstartedStage)
            : incident.tasks.stream().map(task -> task.stage))
        .anyMatch(stage -> jobs.hasEnded(stage) || cancellations.covers(stage));
  }

  /**
   * An incident counts against the jobs that had tasks on the executor, and against the job whose
   * task had succeeded there last.
   */
  void count(Incident incident, @Nullable Executor executor, List<Stage> stages, long now) {
    long joined = executor == null ? now : executor.joinedAt;
    // For each stage, when the work began that the incident ended.
    Map<Integer, Long> ended = new HashMap<>();
    if (executor != null && incident.what().endsExecutor && incident.unstartedStage == null) {
      ended.put(executor.lastStage, executor.lastSuccessAt);
      // An executor knows nothing of a task that it is still deserialising.
      ended.putAll(incident.tasks.isEmpty() ? executor.sent : Collections.emptyMap());
    }
    if (incident.unstartedStage != null) {
      ended.put(incident.unstartedStage, now);
    } else {
      incident.tasks.forEach(
          task ->
              ended.merge(
                  task.stage, task.ranMillis == null ? joined : now - task.ranMillis, Math::max));
    }
    ended.forEach(
        (stage, began) ->
            jobs.using(stage).forEach(job -> job.noProgressLimit.count(incident, began, now)));
    if (!incident.ranTasks && incident.unstartedStage == null) {
      // The loss of an executor that never ran a task counts only against a job that has no
      // executor working for it.
      Set<Integer> served =
          stages.stream().filter(s -> s.runningTasks > 0).map(s -> s.profile).collect(toSet());
      jobs.where(
              job -> stages.stream().noneMatch(s -> job.uses(s.id) && served.contains(s.profile)))
          .forEach(job -> job.noProgressLimit.count(incident, joined, now));
    }
  }

  /**
   * Fails a job if the breaker or the no-progress limit says so. The incidents that it is failed
   * for then count against no other job.
   */
  void rule(
      Incident incident,
      BiPredicate<Partition, KnownGpu> canLeave,
      boolean everyGpuFailsToStart,
      long now) {
    for (Incident.Task task : incident.tasks) {
      Partition partition = jobs.partition(task.stage, task.partition);
      List<Attempt> strikes = Breaker.faults(table, partition);
      boolean isARank = jobs.stage(task.stage).barrier;
      // Each fault ends every rank, so only those count that single this one out.
      strikes.removeIf(one -> isARank && !one.alone);
      boolean struck = !strikes.isEmpty() && strikes.get(strikes.size() - 1).task.equals(task);
      boolean stops =
          struck && Breaker.convicts(strikes, settings, gpu -> canLeave.test(partition, gpu));
      LOG.debug(
          "The breaker {} {}: it was running in {} incidents, {} of them alone, and the limit is {}.",
          stops ? "stops" : "spares",
          partition,
          strikes.size(),
          strikes.stream().filter(one -> one.alone).count(),
          settings.maxIncidentsPerPartition);
      if (stops) {
        cancellations.cancelStage(
            task.stage, Breaker.explain(strikes, settings, incident, isARank), now);
        stopCountingAgainstOtherJobs(
            strikes.stream()
                .map(one -> Objects.requireNonNull(one.fault).incidentId)
                .collect(toSet()));
        return;
      }
    }
    for (Job job : jobs.where(one -> !cancellations.covers(one))) {
      LOG.debug(
          "Job {} has met {} rounds of halts since it last made progress.",
          job.id,
          job.noProgressLimit.incidentIds().size());
      if (job.noProgressLimit.isSpent(settings)
          || (everyGpuFailsToStart && job.noProgressLimit.hasOnlyIdenticalFailedStarts())) {
        cancellations.cancelJob(job, job.noProgressLimit.explain(incident), now);
        // A job that had only been waiting for executors explains nothing.
        stopCountingAgainstOtherJobs(
            incident.ranTasks ? job.noProgressLimit.incidentIds() : Collections.emptySet());
      }
    }
  }

  private void stopCountingAgainstOtherJobs(Set<String> ids) {
    Predicate<GpuFailure> explained =
        row ->
            row.attempts.stream()
                .anyMatch(one -> one.fault != null && ids.contains(one.fault.incidentId));
    table.discount(explained);
    jobs.where(any -> true).forEach(job -> job.noProgressLimit.withdraw(ids));
  }
}
