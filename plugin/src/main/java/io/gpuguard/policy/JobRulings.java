package io.gpuguard.policy;

import static java.util.stream.Collectors.toSet;

import io.gpuguard.policy.Executors.Executor;
import io.gpuguard.policy.GpuFailure.Attempt;
import io.gpuguard.policy.Jobs.Job;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Summary;
import io.gpuguard.record.Text;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Fails the jobs that {@link Breaker} or {@link NoProgressLimit} says must end, and aborts their
 * stages if Spark fails to end them.
 */
final class JobRulings {
  private static final Logger LOG = LoggerFactory.getLogger(JobRulings.class);

  /**
   * A cancellation normally takes milliseconds. While it is outstanding, the job's tasks can kill
   * more executors.
   */
  private static final long PATIENCE_MILLIS = 5000;

  private final Application app;

  JobRulings(Application app) {
    this.app = app;
  }

  /**
   * Whether a task of a job that has ended was running. It may be the cause, and it will not run
   * again.
   */
  boolean involvesAnEndedJob(Incident incident) {
    return (incident.unstartedStage != null
            ? Stream.of(incident.unstartedStage)
            : incident.tasks.stream().map(task -> task.stage))
        .anyMatch(stage -> app.jobs.hasEnded(stage) || app.jobs.isCancelled(stage));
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
            app.jobs.using(stage).forEach(job -> job.noProgressLimit.count(incident, began, now)));
    if (!incident.ranTasks && incident.unstartedStage == null) {
      // The loss of an executor that never ran a task counts only against a job that has no
      // executor working for it.
      Set<Integer> served =
          stages.stream().filter(s -> s.runningTasks > 0).map(s -> s.profile).collect(toSet());
      app.jobs
          .where(
              job ->
                  stages.stream()
                      .noneMatch(s -> job.stages.contains(s.id) && served.contains(s.profile)))
          .forEach(job -> job.noProgressLimit.count(incident, joined, now));
    }
  }

  /**
   * Fails a job if the breaker or the no-progress limit says so. The incidents that it is failed
   * for then count against no other job.
   */
  void rule(Incident incident, long now) {
    for (Incident.Task task : incident.tasks) {
      Partition partition = app.jobs.partition(task.stage, task.partition);
      List<Attempt> strikes = Breaker.faults(app.table, partition);
      boolean isARank = app.jobs.stage(task.stage).barrier;
      // Each fault ends every rank, so only those count that single this one out.
      strikes.removeIf(one -> isARank && !one.alone);
      boolean struck = !strikes.isEmpty() && strikes.get(strikes.size() - 1).task.equals(task);
      boolean stops =
          struck
              && Breaker.convicts(
                  strikes,
                  app.settings,
                  gpu -> app.canRun(partition, Collections.singleton(gpu), now));
      LOG.debug(
          "The breaker {} {}: it was running in {} incidents, {} of them alone, and the limit is {}.",
          stops ? "stops" : "spares",
          partition,
          strikes.size(),
          strikes.stream().filter(one -> one.alone).count(),
          app.settings.maxIncidentsPerPartition);
      if (stops) {
        cancelStage(task.stage, Breaker.explain(strikes, app.settings, incident, isARank), now);
        stopCountingAgainstOtherJobs(
            strikes.stream()
                .map(one -> Objects.requireNonNull(one.fault).incidentId)
                .collect(toSet()));
        return;
      }
    }
    boolean everyGpuFailsToStart = everyGpuFailsToStart();
    for (Job job : app.jobs.where(one -> !one.isCancelled())) {
      LOG.debug(
          "Job {} has met {} rounds of halts since it last made progress.",
          job.id,
          job.noProgressLimit.incidentIds().size());
      if (job.noProgressLimit.isSpent(app.settings)
          || (job.noProgressLimit.hasOnlyIdenticalFailedStarts() && everyGpuFailsToStart)) {
        cancelJob(job, job.noProgressLimit.explain(incident), now);
        // A job that had only been waiting for executors explains nothing.
        stopCountingAgainstOtherJobs(
            incident.ranTasks ? job.noProgressLimit.incidentIds() : Collections.emptySet());
      }
    }
  }

  /**
   * Whether each executor that may still get tasks is on a GPU where an earlier one died before its
   * first task.
   */
  private boolean everyGpuFailsToStart() {
    Set<KnownGpu> failing = app.table.gpusThatFailToStart();
    return app.executors
        .all()
        .allMatch(e -> e.state != ExecutorState.WORKING || failing.contains(e.gpu()));
  }

  private void stopCountingAgainstOtherJobs(Set<String> ids) {
    Predicate<GpuFailure> explained =
        row ->
            row.attempts.stream()
                .anyMatch(one -> one.fault != null && ids.contains(one.fault.incidentId));
    app.table.discount(explained);
    app.jobs.where(any -> true).forEach(job -> job.noProgressLimit.withdraw(ids));
  }

  void cancelJob(Job job, String reason, long now) {
    if (!job.isCancelled()) {
      String bounded = Text.block(reason, Summary.MAX_BYTES);
      job.cancelled(bounded, now);
      app.actions.cancelJob(job.id, bounded);
    }
  }

  private void cancelStage(int stage, String reason, long now) {
    String bounded = Text.block(reason, Summary.MAX_BYTES);
    app.jobs.using(stage).forEach(job -> job.cancelled(bounded, now));
    app.actions.cancelStage(stage, bounded);
  }

  /** Aborts the stage if it has outlived its cancellation. */
  void abortIfOverdue(Stage stage, long now) {
    if (app.jobs.isCancelled(stage.id)) {
      Job first = app.jobs.using(stage.id).get(0);
      if (now - first.cancelledAt >= PATIENCE_MILLIS) {
        app.actions.abort(stage, Objects.requireNonNull(first.whyCancelled));
      }
    }
  }
}
