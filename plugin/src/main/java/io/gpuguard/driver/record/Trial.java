package io.gpuguard.driver.record;

import io.gpuguard.incident.Aftermath;
import io.gpuguard.incident.Incident;
import io.gpuguard.spark.Introspection;
import io.gpuguard.support.Latest;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import org.apache.spark.scheduler.JobSucceeded$;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerExecutorRemoved;
import org.apache.spark.scheduler.SparkListenerJobEnd;
import org.apache.spark.scheduler.SparkListenerJobStart;
import org.apache.spark.scheduler.SparkListenerTaskStart;

/**
 * Under action=log, adds to each incident how the jobs ended that it met, and whether its GPU
 * worked again.
 */
public final class Trial extends SparkListener {
  /**
   * An executor with a dead context can fail jobs for months, and each one rewrites the incident.
   */
  private static final int MAX_JOBS = 100;

  private static final int KEPT = 1000;

  /** One incident. */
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

  // Nothing holds a task in a trial, so its job may end before the incident arrives.
  private final Map<Integer, Integer> jobOfStage = Latest.map(10 * KEPT);
  private final Map<Integer, Boolean> jobSucceeded = Latest.map(KEPT);

  /** The executors whose own context is dead, and that go on getting tasks. */
  private final Map<String, Followed> deadExecutors = new HashMap<>();

  public Trial(Records records) {
    this.records = records;
  }

  public synchronized void follow(Incident incident) {
    Followed followed = new Followed(incident);
    incidents.put(incident.id, followed);
    if (incident.what() == Incident.Kind.HALT) {
      deadExecutors.put(incident.executorId, followed);
    }
    incident.tasks.forEach(task -> meet(followed, task.stage));
  }

  public synchronized void gpuWorksAgain(String incidentId) {
    Followed followed = incidents.get(incidentId);
    if (followed != null) {
      update(followed, aftermath -> aftermath.gpuWorkedAgain = true);
    }
  }

  @Override
  public synchronized void onJobStart(SparkListenerJobStart event) {
    Introspection.stageIds(event).forEach(stage -> jobOfStage.put(stage, event.jobId()));
    // Spark's events can lag behind an executor's report.
    incidents
        .values()
        .forEach(followed -> followed.incident.tasks.forEach(task -> meet(followed, task.stage)));
  }

  @Override
  public synchronized void onTaskStart(SparkListenerTaskStart event) {
    Followed followed = deadExecutors.get(event.taskInfo().executorId());
    if (followed != null) {
      meet(followed, event.stageId());
    }
  }

  @Override
  public synchronized void onJobEnd(SparkListenerJobEnd event) {
    jobSucceeded.put(event.jobId(), JobSucceeded$.MODULE$.equals(event.jobResult()));
    incidents.values().stream()
        .filter(followed -> followed.jobs.contains(event.jobId()))
        .forEach(followed -> noteEnd(followed, event.jobId()));
  }

  @Override
  public synchronized void onExecutorRemoved(SparkListenerExecutorRemoved event) {
    deadExecutors.remove(event.executorId());
  }

  private void meet(Followed followed, int stage) {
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
