package io.gpuguard.driver;

import io.gpuguard.spark.Introspection;
import io.gpuguard.support.Threads;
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

/**
 * The plugin's only listener. It posts each of Spark's events to the queue, where it is passed to
 * the parts that need it.
 */
final class SchedulerEvents extends SparkListener {
  private final ThisDriver driver;

  SchedulerEvents(ThisDriver driver) {
    this.driver = driver;
  }

  @Override
  public void onJobStart(SparkListenerJobStart event) {
    long now = Threads.now();
    driver.queue.post(
        () -> {
          driver.policy.jobStarted(event.jobId(), Introspection.stageIds(event), now);
          driver.barriers.jobStarted(event);
          driver.aftermaths.jobStarted(event);
        });
  }

  @Override
  public void onJobEnd(SparkListenerJobEnd event) {
    int job = event.jobId();
    boolean succeeded = JobSucceeded$.MODULE$.equals(event.jobResult());
    driver.queue.post(
        () -> {
          if (succeeded) {
            driver.aftermaths.jobEnded(job, true);
            driver.barriers.jobSucceeded(job);
            driver.policy.jobEnded(job, Threads.now());
          } else if (!driver.barriers.mayRunAgain(job)) {
            driver.jobFailed(job);
          }
        });
  }

  @Override
  public void onTaskStart(SparkListenerTaskStart event) {
    long now = Threads.now();
    driver.queue.postWithoutWaking(
        () -> {
          TaskInfo task = event.taskInfo();
          int stage = event.stageId();
          driver.tasks.started(event);
          driver.aftermaths.taskStarted(task.executorId(), stage);
          driver.policy.taskStarted(
              task.executorId(), stage, task.partitionId(), task.taskId(), now);
          driver.barriers.taskStarted(task.executorId(), stage);
        });
  }

  @Override
  public void onTaskEnd(SparkListenerTaskEnd event) {
    long now = Threads.now();
    driver.queue.postWithoutWaking(
        () -> {
          TaskInfo task = event.taskInfo();
          driver.tasks.ended(event);
          driver.hosts.taskEnded(event);
          if (event.reason() instanceof Success$) {
            driver.stalls.taskSucceeded(event.stageId(), task.duration());
            driver.policy.taskSucceeded(
                task.executorId(), event.stageId(), task.partitionId(), now);
          }
        });
  }

  @Override
  public void onStageCompleted(SparkListenerStageCompleted event) {
    int stage = event.stageInfo().stageId();
    driver.queue.post(
        () -> {
          driver.stalls.stageCompleted(stage);
          driver.badRows.stageCompleted(stage);
          driver.hosts.stageCompleted(stage);
        });
  }

  @Override
  public void onExecutorRemoved(SparkListenerExecutorRemoved event) {
    String id = event.executorId();
    driver.queue.post(
        () -> {
          driver.exits.executorRemoved(
              id, event.reason(), driver.policy.lastStatus(id), driver.tasks.executorRemoved(id));
          driver.stalls.executorRemoved(id);
          driver.drains.executorRemoved(id);
          driver.aftermaths.executorRemoved(id);
          driver.policy.executorLeft(id);
        });
  }
}
