package io.gpuguard.spark;

import io.gpuguard.support.Threads;
import java.lang.ref.WeakReference;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Predicate;
import org.apache.spark.Dependency;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkException;
import org.apache.spark.rdd.RDD;
import org.apache.spark.scheduler.JobListener;
import org.apache.spark.scheduler.JobSubmitted;
import org.jspecify.annotations.Nullable;

/**
 * Barrier jobs that Spark has not accepted for want of slots. Spark can't cancel such a job: it
 * only submits it again on a timer, for ten minutes by default.
 */
public final class UnacceptedJobs implements Predicate<Object> {
  /** Spark marks a job as short of slots a moment after it is submitted. */
  private static final long UNMARKED_MILLIS = 60_000;

  /** Holds its job weakly, so that it keeps nothing alive that Spark has finished with. */
  private static final class Submission {
    final WeakReference<RDD<?>> rdd;
    final WeakReference<JobListener> caller;
    final long at = Threads.now();

    Submission(JobSubmitted event) {
      rdd = new WeakReference<>(event.finalRDD());
      caller = new WeakReference<>(event.listener());
    }
  }

  private final SparkContext spark;
  private final Map<Integer, Submission> submissions = new ConcurrentHashMap<>();
  private final Set<Integer> refused = ConcurrentHashMap.newKeySet();

  public UnacceptedJobs(SparkContext spark) {
    this.spark = spark;
  }

  /** For the {@link SchedulerTap}. Keeps back the next submission of a job that has been failed. */
  @Override
  public boolean test(Object event) {
    if (!(event instanceof JobSubmitted)) {
      return true;
    }
    int job = ((JobSubmitted) event).jobId();
    submissions.put(job, new Submission((JobSubmitted) event));
    return !refused.remove(job);
  }

  public void forgetAccepted() {
    submissions
        .entrySet()
        .removeIf(
            job ->
                Threads.now() - job.getValue().at > UNMARKED_MILLIS
                    && !spark
                        .dagScheduler()
                        .barrierJobIdToNumTasksCheckFailures()
                        .containsKey(job.getKey()));
  }

  /**
   * The size of the job's largest barrier stage. Null until a submission of the job has been seen.
   */
  public @Nullable Integer ranks(int job) throws ReflectiveOperationException {
    Submission submission = submissions.get(job);
    RDD<?> last = submission == null ? null : submission.rdd.get();
    if (last == null) {
      return null;
    }
    int ranks = 1;
    Set<Integer> seen = new HashSet<>();
    Deque<RDD<?>> waiting = new ArrayDeque<>();
    for (RDD<?> rdd = last; rdd != null; rdd = waiting.poll()) {
      if (seen.add(rdd.id())) {
        ranks = Math.max(ranks, rdd.isBarrier() ? rdd.getNumPartitions() : 0);
        Reflect.<Dependency<?>>list(rdd, "dependencies")
            .forEach(parent -> waiting.add(parent.rdd()));
      }
    }
    return ranks;
  }

  /** Returns false if no submission of the job has been seen yet. */
  public boolean fail(int job, String reason) {
    Submission submission = submissions.remove(job);
    JobListener caller = submission == null ? null : submission.caller.get();
    if (caller == null) {
      return false;
    }
    refused.add(job);
    spark.dagScheduler().barrierJobIdToNumTasksCheckFailures().remove(job);
    caller.jobFailed(new SparkException("Job " + job + " cancelled because " + reason));
    // Spark may have been accepting it at this very moment.
    spark.cancelJob(job, reason);
    return true;
  }
}
