package io.gpuguard.driver;

import io.gpuguard.driver.policy.Policy;
import io.gpuguard.spark.Introspection;
import io.gpuguard.support.Threads;
import java.util.Arrays;
import java.util.List;
import org.apache.spark.Success$;
import org.apache.spark.scheduler.JobSucceeded$;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerExecutorRemoved;
import org.apache.spark.scheduler.SparkListenerJobEnd;
import org.apache.spark.scheduler.SparkListenerJobStart;
import org.apache.spark.scheduler.SparkListenerStageCompleted;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.scheduler.SparkListenerTaskStart;
import org.apache.spark.scheduler.TaskInfo;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The plugin's one listener. Spark times each listener on each event, so the parts share this one.
 */
final class SchedulerEvents extends SparkListener {
  private static final Logger LOG = LoggerFactory.getLogger(SchedulerEvents.class);

  private final Policy policy;

  private final BarrierRetries barriers;

  private final List<SparkListener> parts;

  SchedulerEvents(Policy policy, BarrierRetries barriers, SparkListener... parts) {
    this.parts = Arrays.asList(parts);
    this.barriers = barriers;
    this.policy = policy;
  }

  @Override
  public void onJobStart(SparkListenerJobStart event) {
    policy.jobStarted(event.jobId(), Introspection.stageIds(event), Threads.now());
    barriers.jobStarted(event, job -> policy.stageRunsAgain(job.firstStage, job.stage()));
    parts.forEach(part -> part.onJobStart(event));
  }

  @Override
  public void onJobEnd(SparkListenerJobEnd event) {
    parts.forEach(part -> part.onJobEnd(event));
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
    parts.forEach(part -> part.onTaskStart(event));
    TaskInfo task = event.taskInfo();
    policy.taskStarted(
        task.executorId(), event.stageId(), task.partitionId(), task.taskId(), Threads.now());
    barriers.taskStarted(task.executorId(), job -> policy.jobsUsing(event.stageId()).contains(job));
  }

  @Override
  public void onTaskEnd(SparkListenerTaskEnd event) {
    parts.forEach(part -> part.onTaskEnd(event));
    if (event.reason() instanceof Success$) {
      TaskInfo task = event.taskInfo();
      policy.taskSucceeded(task.executorId(), event.stageId(), task.partitionId(), Threads.now());
    }
  }

  @Override
  public void onExecutorRemoved(SparkListenerExecutorRemoved event) {
    // First, while the policy still knows the executor that the event says is lost.
    parts.forEach(part -> part.onExecutorRemoved(event));
    policy.executorLeft(event.executorId());
  }

  @Override
  public void onStageCompleted(SparkListenerStageCompleted event) {
    parts.forEach(part -> part.onStageCompleted(event));
  }
}
