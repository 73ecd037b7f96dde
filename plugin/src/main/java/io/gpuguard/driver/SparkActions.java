package io.gpuguard.driver;

import com.codahale.metrics.Counter;
import com.codahale.metrics.MetricRegistry;
import io.gpuguard.policy.Actions;
import io.gpuguard.policy.ExecutorState;
import io.gpuguard.policy.Stage;
import io.gpuguard.record.Quarantine;
import io.gpuguard.spark.ExecutorControl;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.ListenerBus;
import io.gpuguard.spark.PartitionExclusions;
import io.gpuguard.spark.SchedulerInternals;
import io.gpuguard.support.BestEffort;
import java.util.Set;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.SparkListenerExecutorExcluded;
import org.apache.spark.scheduler.SparkListenerExecutorUnexcluded;
import org.jspecify.annotations.Nullable;

/** Carries the policy's decisions out, and logs them. */
final class SparkActions implements Actions {

  private final SparkContext spark;
  private final Features features;
  private final ExecutorControl executors;
  private final ListenerBus bus;

  private final Records records;
  private final BarrierWaits barrierWaits;
  private final @Nullable PartitionExclusions exclusions;
  private final Counter breakerTrips;
  private final Counter jobsCancelled;
  private final BestEffort cancelling =
      new BestEffort("could not cancel a job, and will abort its stages instead");

  SparkActions(
      SparkContext spark,
      Features features,
      ListenerBus bus,
      Records records,
      BarrierWaits barrierWaits,
      MetricRegistry metrics) {
    this.barrierWaits = barrierWaits;
    this.spark = spark;
    this.features = features;
    executors = new ExecutorControl(spark, features);
    this.bus = bus;

    this.records = records;
    exclusions = features.get(Feature.EXCLUSIONS, () -> new PartitionExclusions(spark));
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
  public void refuseJob(int job, String reason) {
    jobsCancelled.inc(barrierWaits.fail(job, reason) ? 1 : 0);
  }

  @Override
  public void abort(Stage stage, String reason) {
    features.run(Feature.WAITS, () -> SchedulerInternals.abort(spark, stage.id, reason));
  }

  @Override
  public void changeState(String executorId, ExecutorState from, ExecutorState to, String reason) {
    if (from == ExecutorState.PARKED) {
      executors.remove(executorId, 0, "spark-gpu-guard is trying this executor's GPU again");
      records.warn(
          "Parked executor " + executorId + " is being replaced, so that its GPU is tried again.");
      bus.post(new SparkListenerExecutorUnexcluded(System.currentTimeMillis(), executorId));
      return;
    }
    boolean done = stopOrResumeOffers(executorId, to, reason);
    if (to.isParked()) {
      barrierWaits.watch();
      records.warn(
          "Executor "
              + executorId
              + (done ? " is parked: " : " could NOT be parked, and may still get tasks: ")
              + reason
              + (done && to == ExecutorState.PARKED && !substitutesCanCome()
                  ? " No substitute can come: on standalone, that takes dynamic allocation."
                  : ""));
    } else if (to == ExecutorState.PAUSED && done) {
      records.warn("Executor " + executorId + " is paused: " + reason);
    }
    // Only the UI, the event log and users' listeners hear these. The scheduler doesn't.
    if (done && to.isParked() != from.isParked()) {
      long now = System.currentTimeMillis();
      bus.post(
          to.isParked()
              ? new SparkListenerExecutorExcluded(now, executorId, 0)
              : new SparkListenerExecutorUnexcluded(now, executorId));
    }
  }

  @Override
  public void keepOff(int stage, int partition, Set<String> executorIds) {
    PartitionExclusions lists = exclusions;
    if (lists != null) {
      if (!executorIds.isEmpty()) {
        records.warn(
            "Stage "
                + stage
                + ", partition "
                + partition
                + " has failed twice on one GPU, so it waits for an executor other than "
                + executorIds
                + ".");
      }
      features.run(Feature.EXCLUSIONS, () -> lists.set(stage, partition, executorIds));
    }
  }

  void tick() {
    barrierWaits.tick();
    PartitionExclusions lists = exclusions;
    if (lists != null) {
      features.run(Feature.EXCLUSIONS, lists::applyToNewAttempts);
    }
  }

  private boolean stopOrResumeOffers(String executorId, ExecutorState to, String reason) {
    if (to == ExecutorState.PARKED) {
      return executors.decommission(Feature.PARKING, executorId, reason);
    }
    return to == ExecutorState.WORKING ? executors.resume(executorId) : executors.pause(executorId);
  }

  private boolean substitutesCanCome() {
    return !spark.master().matches("spark://.*|local-cluster.*")
        || spark.getConf().getBoolean("spark.dynamicAllocation.enabled", false);
  }

  @Override
  public void warn(String message) {
    records.warn(message);
  }

  @Override
  public void announce(Quarantine record, @Nullable Long term) {
    records.addQuarantine(record, term);
  }
}
