package io.gpuguard.driver;

import io.gpuguard.driver.policy.Policy;
import io.gpuguard.spark.Clues;
import io.gpuguard.support.Threads;
import org.apache.spark.Success$;
import org.apache.spark.scheduler.JobSucceeded$;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerExecutorRemoved;
import org.apache.spark.scheduler.SparkListenerJobEnd;
import org.apache.spark.scheduler.SparkListenerJobStart;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.scheduler.SparkListenerTaskStart;
import org.apache.spark.scheduler.TaskInfo;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Passes Spark's events to the policy. */
final class SchedulerEvents extends SparkListener {
  private static final Logger LOG = LoggerFactory.getLogger(SchedulerEvents.class);

  private final Policy policy;

  SchedulerEvents(Policy policy) {
    this.policy = policy;
  }

  @Override
  public void onJobStart(SparkListenerJobStart event) {
    policy.jobStarted(event.jobId(), Clues.stageIds(event), Threads.now());
  }

  @Override
  public void onJobEnd(SparkListenerJobEnd event) {
    String incident = policy.jobEnded(event.jobId(), Threads.now());
    if (incident != null && !JobSucceeded$.MODULE$.equals(event.jobResult())) {
      LOG.warn(
          "Job {} failed after GPU incident {}. The two may be unrelated.",
          event.jobId(),
          incident);
    }
  }

  @Override
  public void onTaskStart(SparkListenerTaskStart event) {
    TaskInfo task = event.taskInfo();
    policy.taskStarted(
        task.executorId(), event.stageId(), task.partitionId(), task.taskId(), Threads.now());
  }

  @Override
  public void onTaskEnd(SparkListenerTaskEnd event) {
    if (event.reason() instanceof Success$) {
      TaskInfo task = event.taskInfo();
      policy.taskSucceeded(task.executorId(), event.stageId(), task.partitionId(), Threads.now());
    }
  }

  @Override
  public void onExecutorRemoved(SparkListenerExecutorRemoved event) {
    policy.executorLeft(event.executorId());
  }
}
