package io.gpuguard.spark;

import io.gpuguard.support.Optionally;
import java.lang.reflect.Field;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadPoolExecutor;
import org.apache.spark.Dependency;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkException;
import org.apache.spark.rdd.RDD;
import org.apache.spark.resource.ResourceProfile;
import org.apache.spark.scheduler.DAGScheduler;
import org.apache.spark.scheduler.JobWaiter;
import org.jspecify.annotations.Nullable;

/**
 * Barrier jobs that Spark won't accept until there are more slots. They have no event and can't be
 * cancelled: each is only a closure on the scheduler's timer, which submits it again.
 */
public final class BarrierJobs {
  /** Makes the caller's view of a job. */
  public interface JobMaker<T> {
    T make(int job, int profile, int slotsNeeded);
  }

  private static final class Retry {
    final Future<?> timer;
    final JobWaiter<?> job;
    final RDD<?> rdd;

    Retry(Future<?> timer, JobWaiter<?> job, RDD<?> rdd) {
      this.timer = timer;
      this.job = job;
      this.rdd = rdd;
    }
  }

  private final SparkContext spark;
  private final Optionally reading =
      new Optionally(
          "can't see waiting barrier jobs on this Spark and Java. If quarantine starves one, it"
              + " fails with Spark's own error");

  BarrierJobs(SparkContext spark) {
    this.spark = spark;
  }

  public <T> List<T> waiting(JobMaker<T> maker) {
    List<T> jobs = new ArrayList<>();
    reading.run(
        () -> {
          for (Retry retry : retries()) {
            jobs.add(describe(retry, maker));
          }
        });
    return jobs;
  }

  public void fail(int job, String reason) {
    reading.run(
        () -> {
          for (Retry retry : retries()) {
            if (retry.job.jobId() == job && retry.timer.cancel(false)) {
              spark.dagScheduler().barrierJobIdToNumTasksCheckFailures().remove(job);
              retry.job.jobFailed(new SparkException(reason));
            }
          }
        });
  }

  private List<Retry> retries() throws ReflectiveOperationException {
    List<Retry> retries = new ArrayList<>();
    DAGScheduler scheduler = spark.dagScheduler();
    if (scheduler == null || scheduler.barrierJobIdToNumTasksCheckFailures().isEmpty()) {
      return retries;
    }
    ThreadPoolExecutor timers = (ThreadPoolExecutor) Reflect.field(scheduler, "messageScheduler");
    for (Runnable timer : timers.getQueue()) {
      // Null once it has run.
      Object adapter = Reflect.field(timer, "callable");
      Object closure = adapter == null ? timer : Reflect.field(adapter, "task");
      JobWaiter<?> job = captured(closure, JobWaiter.class);
      RDD<?> rdd = captured(closure, RDD.class);
      if (job != null && rdd != null) {
        retries.add(new Retry((Future<?>) timer, job, rdd));
      }
    }
    return retries;
  }

  /** By type, because the compiler numbers the names. */
  private static <T> @Nullable T captured(Object closure, Class<T> type)
      throws IllegalAccessException {
    for (Field field : closure.getClass().getDeclaredFields()) {
      Object value = Reflect.field(closure, field.getName());
      if (type.isInstance(value)) {
        return type.cast(value);
      }
    }
    return null;
  }

  /** By its widest barrier stage. */
  private static <T> T describe(Retry retry, JobMaker<T> maker)
      throws ReflectiveOperationException {
    int widest = 1;
    int profile = ResourceProfile.DEFAULT_RESOURCE_PROFILE_ID();
    Set<Integer> seen = new HashSet<>();
    Deque<RDD<?>> lineage = new ArrayDeque<>();
    for (RDD<?> rdd = retry.rdd; rdd != null; rdd = lineage.poll()) {
      if (seen.add(rdd.id())) {
        if (rdd.isBarrier() && rdd.getNumPartitions() >= widest) {
          widest = rdd.getNumPartitions();
          profile = rdd.getResourceProfile() == null ? profile : rdd.getResourceProfile().id();
        }
        Reflect.<Dependency<?>>list(rdd, "dependencies").forEach(d -> lineage.add(d.rdd()));
      }
    }
    return maker.make(retry.job.jobId(), profile, widest);
  }
}
