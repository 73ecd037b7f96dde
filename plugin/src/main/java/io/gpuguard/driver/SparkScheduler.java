package io.gpuguard.driver;

import io.gpuguard.policy.Scheduler;
import io.gpuguard.policy.Stage;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.SchedulerInternals;
import java.util.List;
import java.util.concurrent.Callable;
import org.apache.spark.SparkContext;
import org.jspecify.annotations.Nullable;

/**
 * Answers the policy's questions from Spark's scheduler. Where the scheduler can't be read, its
 * answers cause no action.
 */
final class SparkScheduler implements Scheduler {
  private final SparkContext spark;
  private final Features features;

  private final BarrierRetries barriers;
  private final BarrierWaits waits;

  SparkScheduler(
      SparkContext spark, Features features, BarrierRetries barriers, BarrierWaits waits) {
    this.waits = waits;
    this.barriers = barriers;
    this.spark = spark;
    this.features = features;
  }

  @Override
  public @Nullable List<Stage> stages() {
    return features.get(
        Feature.WAITS,
        () -> {
          List<Stage> stages = SchedulerInternals.stages(spark, Stage::new);
          SchedulerInternals.jobsShortOfSlots(spark).forEach(job -> stages.add(waits.stageOf(job)));
          stages.addAll(barriers.waiting());
          return stages;
        });
  }

  @Override
  public int slots(int profile) {
    return read(() -> SchedulerInternals.slots(spark, profile), Integer.MAX_VALUE);
  }

  @Override
  public boolean suits(String executorId, int profile) {
    return read(() -> SchedulerInternals.suits(spark, executorId, profile), true);
  }

  @Override
  public boolean isAtWork(String executorId) {
    return read(() -> SchedulerInternals.isAtWork(spark, executorId), true);
  }

  private <T> T read(Callable<@Nullable T> question, T otherwise) {
    T answer = spark.isLocal() ? null : features.get(Feature.WAITS, question);
    return answer == null ? otherwise : answer;
  }
}
