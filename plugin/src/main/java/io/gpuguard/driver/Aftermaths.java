package io.gpuguard.driver;

import io.gpuguard.record.Aftermath;
import io.gpuguard.record.Incident;
import io.gpuguard.spark.Introspection;
import io.gpuguard.support.Latest;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import org.apache.spark.scheduler.SparkListenerJobStart;

/**
 * Adds to each incident how the jobs that it hit ended, and in a trial whether its GPU worked
 * again.
 */
final class Aftermaths {
  /**
   * An executor with a dead context can fail jobs for months, and each one rewrites the incident.
   */
  private static final int MAX_JOBS = 100;

  private static final int KEPT = 1000;

  /** An incident whose aftermath is being recorded. */
  private static final class Followed {
    final Incident incident;
    final Set<Integer> jobs = new HashSet<>();
    Aftermath aftermath = new Aftermath();

    Followed(Incident incident) {
      this.incident = incident;
    }
  }

  private final Records records;
  private final Map<String, Followed> incidents = Latest.map(KEPT);

  // Under action=log no task is held, so a job may end before its incident arrives.
  private final Map<Integer, Integer> jobOfStage = Latest.map(10 * KEPT);
  private final Map<Integer, Boolean> jobSucceeded = Latest.map(KEPT);

  /** The executors whose own context is dead, and that go on getting tasks. */
  private final Map<String, Followed> deadExecutors = new HashMap<>();

  Aftermaths(Records records) {
    this.records = records;
  }

  void follow(Incident incident) {

    Followed followed = new Followed(incident);
    incidents.put(incident.id, followed);
    if (incident.what() == Incident.Kind.HALT && !incident.halted && incident.program == null) {
      deadExecutors.put(incident.executorId, followed);
    }
    incident.tasks.forEach(task -> addJobOf(followed, task.stage));
  }

  void gpuWorksAgain(String incidentId) {
    Followed followed = incidents.get(incidentId);
    if (followed != null) {
      update(followed, aftermath -> aftermath.gpuWorkedAgain = true);
    }
  }

  void jobStarted(SparkListenerJobStart event) {

    Introspection.stageIds(event).forEach(stage -> jobOfStage.put(stage, event.jobId()));
    // Spark's events can lag behind an executor's report.
    incidents
        .values()
        .forEach(
            followed -> followed.incident.tasks.forEach(task -> addJobOf(followed, task.stage)));
  }

  void taskStarted(String executorId, int stage) {
    Followed followed = deadExecutors.get(executorId);
    if (followed != null) {
      addJobOf(followed, stage);
    }
  }

  void jobEnded(int job, boolean succeeded) {
    jobSucceeded.put(job, succeeded);
    incidents.values().stream()
        .filter(followed -> followed.jobs.contains(job))
        .forEach(followed -> noteEnd(followed, job));
  }

  void executorRemoved(String executorId) {
    deadExecutors.remove(executorId);
  }

  private void addJobOf(Followed followed, int stage) {
    Integer job = jobOfStage.get(stage);
    if (job != null && followed.jobs.size() < MAX_JOBS && followed.jobs.add(job)) {
      noteEnd(followed, job);
    }
  }

  private void noteEnd(Followed followed, int job) {
    Boolean succeeded = jobSucceeded.get(job);
    if (succeeded != null) {
      update(
          followed,
          aftermath -> (succeeded ? aftermath.jobsSucceeded : aftermath.jobsFailed).add(job));
    }
  }

  /** The last value is on its way to other threads, so it is copied. */
  private void update(Followed followed, Consumer<Aftermath> change) {
    followed.aftermath = followed.aftermath.copy();
    change.accept(followed.aftermath);
    records.addAftermath(followed.incident, followed.aftermath);
  }
}
