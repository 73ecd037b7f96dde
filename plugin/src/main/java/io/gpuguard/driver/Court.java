package io.gpuguard.driver;

import io.gpuguard.incident.ExecutorStatus;
import io.gpuguard.incident.Incident;
import io.gpuguard.spark.DriverInternals;
import io.gpuguard.support.Threads;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Collectors;
import org.apache.spark.Success$;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerExecutorRemoved;
import org.apache.spark.scheduler.SparkListenerJobEnd;
import org.apache.spark.scheduler.SparkListenerJobStart;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.scheduler.SparkListenerTaskStart;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Brings Spark's events and the executors' messages before the judge, one at a time. */
final class Court extends SparkListener {
  private static final Logger LOG = LoggerFactory.getLogger(Court.class);

  private final Judge judge;
  private final long cancellationWait;

  Court(Judge judge, long cancellationWait) {
    this.judge = judge;
    this.cancellationWait = cancellationWait;
  }

  synchronized <T> T read(Function<Judge, T> question) {
    return question.apply(judge);
  }

  synchronized boolean status(ExecutorStatus status) {
    return judge.status(status, Threads.now());
  }

  synchronized void link(Incident incident) {
    judge.link(incident, Threads.now());
  }

  /**
   * Returns once any job that the incident cancels has ended. Cancelling is asynchronous, and if
   * the executor were removed first its partition would be sent to kill one more.
   */
  synchronized void rule(Incident incident) throws InterruptedException {
    Set<Integer> already = cancelledJobs();
    judge.rule(incident, Threads.now());
    long deadline = Threads.now() + cancellationWait;
    for (long left = cancellationWait;
        left > 0 && !already.containsAll(cancelledJobs());
        left = deadline - Threads.now()) {
      wait(left);
    }
  }

  private Set<Integer> cancelledJobs() {
    return judge.jobs.active().stream()
        .filter(job -> job.cancelled)
        .map(job -> job.id)
        .collect(Collectors.toSet());
  }

  synchronized void tick() {
    judge.tick(Threads.now());
  }

  @Override
  public synchronized void onJobStart(SparkListenerJobStart event) {
    judge.jobs.started(event.jobId(), DriverInternals.stageIds(event), Threads.now());
  }

  @Override
  public void onJobEnd(SparkListenerJobEnd event) {
    Jobs.Job job;
    synchronized (this) {
      job = judge.jobEnded(event.jobId(), Threads.now());
      notifyAll();
    }
    String failure = DriverInternals.failure(event);
    if (job != null && job.lastIncident != null && !job.cancelled && failure != null) {
      LOG.warn(
          "Job {} failed after GPU incident {}. {}",
          job.id,
          job.lastIncident,
          SparkLimits.explain(failure));
    }
  }

  @Override
  public synchronized void onTaskStart(SparkListenerTaskStart event) {
    judge.fleet.taskStarted(event.taskInfo().executorId());
  }

  @Override
  public synchronized void onTaskEnd(SparkListenerTaskEnd event) {
    judge.taskEnded(
        event.taskInfo().executorId(),
        new Partition(event.stageId(), event.taskInfo().partitionId()),
        event.reason() instanceof Success$,
        Threads.now());
  }

  @Override
  public synchronized void onExecutorRemoved(SparkListenerExecutorRemoved event) {
    judge.fleet.left(event.executorId());
  }
}
