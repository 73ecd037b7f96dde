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
  private final EventQueue queue;
  private final DriverState state;

  SchedulerEvents(EventQueue queue, DriverState state) {
    this.queue = queue;
    this.state = state;
  }

  @Override
  public void onJobStart(SparkListenerJobStart event) {
    long now = Threads.now();
    queue.post(
        () -> {
          state.policy.jobStarted(event.jobId(), Introspection.stageIds(event), now);
          // Spark's scheduler thread finds the barrier job, so the result comes back through the
          // queue.
          state.barriers.jobStarted(
              event,
              job -> queue.post(() -> state.policy.stageRunsAgain(job.firstStage, job.stage())));

          state.aftermaths.jobStarted(event);
        });
  }

  @Override
  public void onJobEnd(SparkListenerJobEnd event) {
    int job = event.jobId();
    boolean succeeded = JobSucceeded$.MODULE$.equals(event.jobResult());
    queue.post(
        () -> {
          if (succeeded) {
            state.aftermaths.jobEnded(job, true);
            state.barriers.jobSucceeded(job);
            state.policy.jobEnded(job, Threads.now());
          } else if (!state.barriers.mayRunAgain(job)) {
            state.jobFailed(job);
          }
        });
  }

  @Override
  public void onTaskStart(SparkListenerTaskStart event) {
    long now = Threads.now();
    queue.postWithoutWaking(
        () -> {
          TaskInfo task = event.taskInfo();
          int stage = event.stageId();
          state.tasks.started(event);
          state.aftermaths.taskStarted(task.executorId(), stage);
          state.policy.taskStarted(
              task.executorId(), stage, task.partitionId(), task.taskId(), now);
          state.barriers.taskStarted(
              task.executorId(), job -> state.policy.jobsUsing(stage).contains(job));
        });
  }

  @Override
  public void onTaskEnd(SparkListenerTaskEnd event) {
    long now = Threads.now();
    queue.postWithoutWaking(
        () -> {
          TaskInfo task = event.taskInfo();
          state.tasks.ended(event);
          state.hosts.taskEnded(event);
          if (event.reason() instanceof Success$) {
            state.stalls.taskSucceeded(event.stageId(), task.duration());
            state.policy.taskSucceeded(task.executorId(), event.stageId(), task.partitionId(), now);
          }
        });
  }

  @Override
  public void onStageCompleted(SparkListenerStageCompleted event) {
    int stage = event.stageInfo().stageId();
    queue.post(
        () -> {
          state.stalls.stageCompleted(stage);
          state.badRows.stageCompleted(stage);
          state.hosts.stageCompleted(stage);
        });
  }

  @Override
  public void onExecutorRemoved(SparkListenerExecutorRemoved event) {
    String id = event.executorId();
    queue.post(
        () -> {
          state.exits.executorRemoved(
              id, event.reason(), state.policy.lastStatus(id), state.tasks.executorRemoved(id));
          state.stalls.executorRemoved(id);
          state.drains.executorRemoved(id);
          state.aftermaths.executorRemoved(id);
          state.policy.executorLeft(id);
        });
  }
}
