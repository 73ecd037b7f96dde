package io.gpuguard.driver;

import io.gpuguard.driver.policy.Scheduler;
import io.gpuguard.driver.policy.Stage;
import io.gpuguard.spark.SchedulerInternals;
import java.util.List;

/** Answers the policy's questions from Spark's scheduler. */
final class SparkScheduler implements Scheduler {
  private final SchedulerInternals scheduler;

  SparkScheduler(SchedulerInternals scheduler) {
    this.scheduler = scheduler;
  }

  @Override
  public List<Stage> stages() {
    List<Stage> stages = scheduler.stages(Stage::new);
    stages.addAll(scheduler.barrierJobs.waiting(Stage::unsubmitted));
    return stages;
  }

  @Override
  public int slots(int profile) {
    return scheduler.slots(profile);
  }

  @Override
  public boolean suits(String executorId, int profile) {
    return scheduler.suits(executorId, profile);
  }

  @Override
  public boolean isAtWork(String executorId) {
    return scheduler.isAtWork(executorId);
  }
}
