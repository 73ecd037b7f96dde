package io.gpuguard.driver;

import io.gpuguard.policy.Scheduler;
import io.gpuguard.policy.Stage;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.SchedulerInternals;
import java.util.List;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;

/**
 * Answers the policy's questions from Spark's scheduler. Where the scheduler can't be read, its
 * answers cause no action.
 */
final class SparkScheduler implements Scheduler {
  private final ThisDriver driver;

  SparkScheduler(ThisDriver driver) {
    this.driver = driver;
  }

  @Override
  public @Nullable List<Stage> stages() {
    return driver.features.get(
        Feature.WAITS,
        () -> {
          List<Stage> stages = SchedulerInternals.stages(driver.spark, Stage::new);
          for (int job : SchedulerInternals.jobsShortOfSlots(driver.spark)) {
            Integer ranks =
                driver.features.get(
                    Feature.BARRIER_WAITS, () -> driver.unacceptedJobs().ranks(job));
            stages.add(Stage.unsubmitted(job, ranks == null ? Stage.UNKNOWN_RANKS : ranks));
          }
          stages.addAll(driver.barriers.waiting());
          return stages;
        });
  }

  @Override
  public int slots(int profile) {
    return read(() -> SchedulerInternals.slots(driver.spark, profile), Integer.MAX_VALUE);
  }

  @Override
  public boolean suits(String executorId, int profile) {
    return read(() -> SchedulerInternals.suits(driver.spark, executorId, profile), true);
  }

  @Override
  public boolean isAtWork(String executorId) {
    return read(() -> SchedulerInternals.isAtWork(driver.spark, executorId), true);
  }

  private <T> T read(Callable<@Nullable T> question, T otherwise) {
    T answer = driver.spark.isLocal() ? null : driver.features.get(Feature.WAITS, question);
    return answer == null ? otherwise : answer;
  }
}
