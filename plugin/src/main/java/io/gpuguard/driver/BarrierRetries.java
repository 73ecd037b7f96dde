package io.gpuguard.driver;

import static java.util.stream.Collectors.toList;

import io.gpuguard.policy.ExecutorState;
import io.gpuguard.policy.Stage;
import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.record.Incident;
import io.gpuguard.spark.BarrierJob;
import io.gpuguard.spark.CancelRequests;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Introspection;
import io.gpuguard.spark.SchedulerTap;
import io.gpuguard.spark.SchedulerThread;
import io.gpuguard.spark.TaskAttempt;
import io.gpuguard.support.Threads;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Predicate;
import org.apache.spark.scheduler.SparkListenerJobStart;
import org.jspecify.annotations.Nullable;

/** Runs a barrier job again when a GPU incident has ended it, if its action only returns data. */
final class BarrierRetries {
  /**
   * The incident may come after another rank's failure. And on Spark 3.5, a Python rank that is
   * killed inside barrier() takes its executor with it a moment later.
   */
  private static final long GRACE_MILLIS = 4000;

  /**
   * A last resort. The policy's no-progress limit ends the job first, unless its incidents could be
   * counted against no job.
   */
  private static final int RUNS_FOR_EACH_STRIKE = 5;

  /** What is known of a job's latest run. */
  private static final class Run {
    final int number;
    final Set<String> executors = new HashSet<>();
    @Nullable String incident;
    @Nullable Long failedAt;
    boolean announced;
    boolean sawPausedOrParkedExecutors;

    Run(int number) {
      this.number = number;
    }
  }

  private final ThisDriver driver;

  /** Spark's scheduler thread adds to it, and threads that cancel a job read its keys. */
  private final Map<BarrierJob, Run> runs = new ConcurrentHashMap<>();

  private final Predicate<Object> cancelRequests = new CancelRequests(runs.keySet());
  private volatile boolean usesGpus;

  BarrierRetries(ThisDriver driver) {
    this.driver = driver;
  }

  void heard(ExecutorStatus status) {
    if (status.usesGpu) {
      useGpus();
    }
  }

  private void useGpus() {
    usesGpus = true;
    hearCancellations();
  }

  /** An application that uses no GPU keeps Spark's own scheduler loop. */
  private void hearCancellations() {
    if (usesGpus && !runs.isEmpty()) {
      driver.features.install(
          Feature.BARRIER_RETRY, () -> SchedulerTap.add(driver.spark, cancelRequests));
    }
  }

  /**
   * Has Spark's scheduler thread follow the job, if it is a barrier job that could be run again.
   */
  void jobStarted(SparkListenerJobStart event) {
    if (driver.settings.retriesBarriers && Introspection.hasABarrier(event)) {
      Runnable following =
          () -> driver.features.run(Feature.BARRIER_RETRY, () -> follow(event.jobId()));
      driver.features.run(
          Feature.BARRIER_RETRY, () -> SchedulerThread.post(driver.spark, following));
    }
  }

  /** Runs on Spark's scheduler thread, so the policy hears of the job through the queue. */
  private void follow(int id) throws ReflectiveOperationException {
    BarrierJob job = BarrierJob.follow(driver.spark, id, () -> usesGpus);
    if (job != null) {
      runs.putIfAbsent(job, new Run(1));
      hearCancellations();
      if (job.isOver()) {
        // The job was cancelled while Spark was waiting for slots.
        driver.spark.cancelJob(id);
      }
      driver.queue.post(() -> driver.policy.stageRunsAgain(job.firstStage, job.stage()));
    }
  }

  void taskStarted(String executorId, int stage) {
    runs.forEach(
        (job, run) -> {
          if (driver.policy.jobsUsing(stage).contains(job.id)) {
            run.executors.add(executorId);
          }
        });
  }

  /**
   * An incident belongs to a job if it hit one of the job's ranks, or ended an executor that had
   * worked for the job.
   */
  void incident(Incident incident) {
    useGpus();
    runs.forEach(
        (job, run) -> {
          if (job.hasReachedItsBarrierStage()
              && (incident.tasks.stream().anyMatch(task -> task.stage == job.stage())
                  || (incident.what().endsExecutor
                      && run.executors.contains(incident.executorId)))) {
            run.incident = incident.id;
          }
        });
  }

  /** Whether the job's caller is still waiting, although Spark has announced the end of a run. */
  boolean mayRunAgain(int id) {
    return runs.keySet().stream().anyMatch(job -> job.id == id && !job.isOver());
  }

  void jobSucceeded(int id) {
    runs.keySet().removeIf(job -> job.id == id);
  }

  /**
   * Returns the jobs that are waiting to run again, so that the policy times their wait for a GPU
   * as it does any stage's.
   */
  List<Stage> waiting() {
    return runs.keySet().stream()
        .filter(BarrierJob::isHeld)
        .map(job -> new Stage(job.stage(), job.id, job.profile(), true, job.ranks(), 0))
        .collect(toList());
  }

  void tick() {
    runs.forEach(
        (job, run) -> {
          if (job.isHeld()) {
            decide(job, run, Threads.now());
          }
          if (job.isOver()) {
            runs.remove(job);
            driver.jobFailed(job.id);
          }
        });
  }

  private void decide(BarrierJob job, Run run, long now) {
    run.failedAt = run.failedAt == null ? now : run.failedAt;
    long waited = now - run.failedAt;
    Callable<Boolean> anyAlive = () -> TaskAttempt.anyAliveIn(driver.spark, job.stage());
    boolean ranksAlive =
        !Boolean.FALSE.equals(driver.features.get(Feature.BARRIER_RETRY, anyAlive));
    if (run.incident == null
        || run.number > (long) RUNS_FOR_EACH_STRIKE * driver.settings.maxIncidentsPerPartition) {
      // An executor that lives reports its incident before Spark hears of its rank's end.
      boolean noIncidentCanArrive =
          !ranksAlive
              && run.executors.stream().allMatch(id -> driver.scheduler.suits(id, job.profile()));
      if (waited >= GRACE_MILLIS || noIncidentCanArrive) {
        job.giveUp(null);
      }
      return;
    } else if (!run.announced) {
      run.announced = true;
      driver.records.warn(
          "Job "
              + job.id
              + " is being run again from the start of its barrier stage, after GPU incident "
              + run.incident
              + ". It had returned no result.");
    }
    // If GPUs are paused or quarantined, the policy either fails the job or releases them, and
    // their executors then take a while to start.
    run.sawPausedOrParkedExecutors |=
        !driver.policy.executors(how -> how != ExecutorState.WORKING).isEmpty();
    if (waited < GRACE_MILLIS) {
      return;
    } else if (!ranksAlive && driver.scheduler.slots(job.profile()) >= job.ranks()) {
      runs.put(job, new Run(run.number + 1));
      if (!driver.features.run(Feature.BARRIER_RETRY, job::runAgain)) {
        job.giveUp(null);
      }
    } else if (waited / (run.sawPausedOrParkedExecutors ? 2 : 1) >= driver.settings.waitForGpu) {
      job.giveUp(
          "spark-gpu-guard could not run job "
              + job.id
              + " again after GPU incident "
              + run.incident
              + ": "
              + (ranksAlive
                  ? "the ranks of its failed run did not end"
                  : job.ranks() + " slots did not come")
              + " within spark.gpuGuard.quarantine.waitForGpu.");
    }
  }

  void close() {
    runs.keySet().forEach(job -> job.giveUp(null));
  }
}
