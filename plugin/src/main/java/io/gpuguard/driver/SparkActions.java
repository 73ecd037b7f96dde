package io.gpuguard.driver;

import com.codahale.metrics.Counter;
import com.codahale.metrics.MetricRegistry;
import io.gpuguard.driver.policy.Actions;
import io.gpuguard.driver.policy.Stage;
import io.gpuguard.driver.record.Announcer;
import io.gpuguard.driver.record.Records;
import io.gpuguard.incident.Quarantine;
import io.gpuguard.spark.Decommissions;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.Removals;
import io.gpuguard.spark.SchedulerInternals;
import io.gpuguard.support.Optionally;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.SparkListenerExecutorExcluded;
import org.apache.spark.scheduler.SparkListenerExecutorUnexcluded;

/** Carries the policy's decisions out, and logs them. */
final class SparkActions implements Actions {
  private final SparkContext spark;
  private final Features features;
  private final Announcer announcer;
  private final SchedulerInternals scheduler;
  private final Records records;
  private final Counter breakerTrips;
  private final Counter jobsCancelled;
  private final Optionally cancelling =
      new Optionally("could not cancel a job, and will abort its stages instead");

  SparkActions(
      SparkContext spark,
      Features features,
      Announcer announcer,
      SchedulerInternals scheduler,
      Records records,
      MetricRegistry metrics) {
    this.spark = spark;
    this.features = features;
    this.announcer = announcer;
    this.scheduler = scheduler;
    this.records = records;
    breakerTrips = metrics.counter("breakerTrips");
    jobsCancelled = metrics.counter("jobsCancelled");
  }

  @Override
  public void cancelStage(int stage, String reason) {
    breakerTrips.inc();
    records.warn(reason);
    cancelling.run(() -> spark.cancelStage(stage, reason));
  }

  @Override
  public void cancelJob(int job, String reason) {
    jobsCancelled.inc();
    records.warn("Job " + job + " is cancelled: " + reason);
    cancelling.run(() -> spark.cancelJob(job, "because " + reason));
  }

  @Override
  public void abort(Stage stage, String reason) {
    if (stage.isSubmitted()) {
      scheduler.abort(stage.id, reason);
    } else {
      scheduler.barrierJobs.fail(stage.job, "Job " + stage.job + " cancelled because " + reason);
    }
  }

  @Override
  public void park(String executorId, String reason) {
    features.run(Feature.PARKING, () -> Decommissions.begin(spark, executorId, reason));
    announcer.post(new SparkListenerExecutorExcluded(System.currentTimeMillis(), executorId, 0));
    records.warn("Executor " + executorId + " is parked: " + reason);
  }

  @Override
  public void release(String executorId) {
    announcer.post(new SparkListenerExecutorUnexcluded(System.currentTimeMillis(), executorId));
    features.run(
        Feature.PARKING,
        () ->
            Removals.remove(
                spark, executorId, 0, "spark-gpu-guard is trying this executor's GPU again"));
    records.warn(
        "Parked executor " + executorId + " is being replaced, so that its GPU is tried again.");
  }

  @Override
  public void announce(Quarantine record, long term) {
    records.addQuarantine(record, term);
  }
}
