package io.gpuguard.driver;

import io.gpuguard.driver.policy.Policy;
import io.gpuguard.spark.BarrierJob;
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

  private final BarrierRetries barriers;

  SchedulerEvents(Policy policy, BarrierRetries barriers) {
    this.barriers = barriers;
    this.policy = policy;
  }

  @Override
  public void onJobStart(SparkListenerJobStart event) {
    policy.jobStarted(event.jobId(), Clues.stageIds(event), Threads.now());
    BarrierJob barrier = barriers.jobStarted(event.jobId());
    if (barrier != null) {
      policy.stageRunsAgain(barrier.firstStage, barrier.stage());
    }
  }

  @Override
  public void onJobEnd(SparkListenerJobEnd event) {
    if (JobSucceeded$.MODULE$.equals(event.jobResult())) {
      barriers.jobSucceeded(event.jobId());
      policy.jobEnded(event.jobId(), Threads.now());
    } else if (!barriers.outlives(event.jobId())) {
      jobFailed(event.jobId());
    }
  }

  void jobFailed(int job) {
    String incident = policy.jobEnded(job, Threads.now());
    if (incident != null) {
      LOG.warn("Job {} failed after GPU incident {}. The two may be unrelated.", job, incident);
    }
  }

  @Override
  public void onTaskStart(SparkListenerTaskStart event) {
    TaskInfo task = event.taskInfo();
    policy.taskStarted(
        task.executorId(), event.stageId(), task.partitionId(), task.taskId(), Threads.now());
    barriers.taskStarted(task.executorId(), job -> policy.jobsUsing(event.stageId()).contains(job));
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
