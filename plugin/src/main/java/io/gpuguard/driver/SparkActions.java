package io.gpuguard.driver;

import com.codahale.metrics.Counter;
import io.gpuguard.policy.Actions;
import io.gpuguard.policy.ExecutorState;
import io.gpuguard.policy.Stage;
import io.gpuguard.record.Quarantine;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.PartitionExclusions;
import io.gpuguard.spark.SchedulerInternals;
import io.gpuguard.spark.SchedulerTap;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Latest;
import java.util.Set;
import org.apache.spark.scheduler.SparkListenerExecutorExcluded;
import org.apache.spark.scheduler.SparkListenerExecutorUnexcluded;
import org.jspecify.annotations.Nullable;

/** Carries the policy's decisions out, and logs them. */
final class SparkActions implements Actions {
  private final ThisDriver driver;
  private final @Nullable PartitionExclusions exclusions;
  private final Counter breakerTrips;
  private final Counter jobsCancelled;
  private final Set<Integer> warnedOfSlots = Latest.set();
  private final BestEffort cancelling =
      new BestEffort("could not cancel a job, and will abort its stages instead");

  SparkActions(ThisDriver driver) {
    this.driver = driver;
    exclusions =
        driver.features.get(Feature.EXCLUSIONS, () -> new PartitionExclusions(driver.spark));
    breakerTrips = driver.context.metricRegistry().counter("breakerTrips");
    jobsCancelled = driver.context.metricRegistry().counter("jobsCancelled");
  }

  @Override
  public void cancelStage(int stage, String reason) {
    breakerTrips.inc();
    warn(reason);
    cancelling.run(() -> driver.spark.cancelStage(stage, reason));
  }

  @Override
  public void cancelJob(int job, String reason) {
    jobsCancelled.inc();
    warn("Job " + job + " is cancelled: " + reason);
    cancelling.run(() -> driver.spark.cancelJob(job, "because " + reason));
  }

  @Override
  public void refuseJob(int job, String reason) {
    if (warnedOfSlots.add(job)) {
      warn("Job " + job + " has too few slots: " + reason);
    }
    driver.features.run(
        Feature.BARRIER_WAITS,
        () -> jobsCancelled.inc(driver.unacceptedJobs().fail(job, reason) ? 1 : 0));
  }

  @Override
  public void abort(Stage stage, String reason) {
    driver.features.run(
        Feature.WAITS, () -> SchedulerInternals.abort(driver.spark, stage.id, reason));
  }

  @Override
  public void changeState(String executorId, ExecutorState from, ExecutorState to, String reason) {
    if (from == ExecutorState.PARKED) {
      driver.executors.remove(executorId, 0, "spark-gpu-guard is trying this executor's GPU again");
      warn("Parked executor " + executorId + " is being replaced, so that its GPU is tried again.");
      driver.bus.post(new SparkListenerExecutorUnexcluded(System.currentTimeMillis(), executorId));
      return;
    }
    boolean done = stopOrResumeOffers(executorId, to, reason);
    if (to.isParked()) {
      // Until an executor is parked, Spark's scheduler is left as it is.
      driver.features.install(
          Feature.BARRIER_WAITS, () -> SchedulerTap.add(driver.spark, driver.unacceptedJobs()));
      warn(
          "Executor "
              + executorId
              + (done ? " is parked: " : " could NOT be parked, and may still get tasks: ")
              + reason
              + (done && to == ExecutorState.PARKED && !substitutesCanCome()
                  ? " No substitute can come: on standalone, that takes dynamic allocation."
                  : ""));
    } else if (to == ExecutorState.PAUSED && done) {
      warn("Executor " + executorId + " is paused: " + reason);
    }
    // Only the UI, the event log and users' listeners hear these. The scheduler doesn't.
    if (done && to.isParked() != from.isParked()) {
      long now = System.currentTimeMillis();
      driver.bus.post(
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
        warn(
            "Stage "
                + stage
                + ", partition "
                + partition
                + " has failed twice on one GPU, so it waits for an executor other than "
                + executorIds
                + ".");
      }
      driver.features.run(Feature.EXCLUSIONS, () -> lists.set(stage, partition, executorIds));
    }
  }

  void tick() {
    driver.features.run(Feature.BARRIER_WAITS, () -> driver.unacceptedJobs().forgetAccepted());
    PartitionExclusions lists = exclusions;
    if (lists != null) {
      driver.features.run(Feature.EXCLUSIONS, lists::applyToNewAttempts);
    }
  }

  private boolean stopOrResumeOffers(String executorId, ExecutorState to, String reason) {
    if (to == ExecutorState.PARKED) {
      return driver.executors.decommission(Feature.PARKING, executorId, reason);
    }
    return to == ExecutorState.WORKING
        ? driver.executors.resume(executorId)
        : driver.executors.pause(executorId);
  }

  private boolean substitutesCanCome() {
    return !driver.spark.master().matches("spark://.*|local-cluster.*")
        || driver.spark.getConf().getBoolean("spark.dynamicAllocation.enabled", false);
  }

  @Override
  public void warn(String message) {
    driver.records.warn(message);
  }

  @Override
  public void announce(Quarantine record, @Nullable Long term) {
    driver.records.addQuarantine(record, term);
  }
}
