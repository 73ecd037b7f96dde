package io.gpuguard.spark;

import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.BooleanSupplier;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkException;
import org.apache.spark.scheduler.ActiveJob;
import org.apache.spark.scheduler.DAGSchedulerEvent;
import org.apache.spark.scheduler.JobListener;
import org.apache.spark.scheduler.JobSubmitted;
import org.apache.spark.scheduler.ResultStage;
import org.jspecify.annotations.Nullable;
import scala.Option;

/**
 * Stands between a job whose last stage is a barrier and its caller, so that a failure can be held
 * back and the job run again under the same id.
 */
public final class BarrierJob {
  private static final Field LISTENER = Reflect.declared(ActiveJob.class, "listener");
  private static final Constructor<?> SUBMISSION = JobSubmitted.class.getConstructors()[0];

  /** A class of its own, so that the driver can load this one on a Spark that has no such type. */
  private final class Listener implements JobListener {
    BarrierJob job() {
      return BarrierJob.this;
    }

    @Override
    public void taskSucceeded(int index, Object result) {
      caller.taskSucceeded(index, result);
    }

    @Override
    public void jobFailed(Exception failure) {
      runFailed(failure);
    }
  }

  public final int id;
  public final int firstStage;
  private final SparkContext spark;
  private final JobListener caller;
  private final Listener listener = new Listener();
  private final BooleanSupplier usesGpus;
  private volatile ActiveJob run;

  private volatile boolean over;
  private volatile @Nullable Exception held;
  private volatile @Nullable String cancelled;
  private boolean runHasFailed;

  private BarrierJob(SparkContext spark, ActiveJob run, BooleanSupplier usesGpus) {
    this.spark = spark;
    this.run = run;
    this.usesGpus = usesGpus;
    id = run.jobId();
    firstStage = stage();
    caller = run.listener();
  }

  /**
   * Null unless it is active, ends in a barrier and only returns data. For a later run, the first
   * one's object. Call on the {@link SchedulerThread}.
   */
  public static @Nullable BarrierJob follow(SparkContext spark, int id, BooleanSupplier usesGpus)
      throws ReflectiveOperationException {
    Option<ActiveJob> active = spark.dagScheduler().jobIdToActiveJob().get(id);
    if (active.isEmpty()
        || !(active.get().finalStage() instanceof ResultStage)
        || !active.get().finalStage().rdd().isBarrier()
        || !JobAction.returnsData(active.get())) {
      return null;
    }
    ActiveJob run = active.get();
    if (!(run.listener() instanceof Listener)) {
      LISTENER.set(run, new BarrierJob(spark, run, usesGpus).listener);
    }
    BarrierJob job = ((Listener) run.listener()).job();
    synchronized (job) {
      job.runHasFailed &= job.run.equals(run);
      job.run = run;
    }
    return job;
  }

  public int stage() {
    return run.finalStage().id();
  }

  public int ranks() {
    return run.numPartitions();
  }

  public int profile() {
    return run.finalStage().resourceProfileId();
  }

  public boolean hasReachedItsBarrierStage() {
    return run.finalStage().latestInfo().submissionTime().isDefined();
  }

  String property(String key) {
    return run.properties() == null ? "" : run.properties().getProperty(key, "");
  }

  /** Only a task's failure is held. A cancellation leaves the stage with no failed attempt. */
  private synchronized void runFailed(Exception failure) {
    if (!runHasFailed
        && !run.finalStage().failedAttemptIds().isEmpty()
        && run.numFinished() == 0
        && cancelled == null
        && usesGpus.getAsBoolean()) {
      held = failure;
    } else {
      end(failure);
    }
    runHasFailed = true;
  }

  /** Whether the job's latest run has failed, and its caller has not been told. */
  public boolean isHeld() {
    return held != null;
  }

  /** Whether the job's caller has been told that it failed. */
  public boolean isOver() {
    return over;
  }

  synchronized void cancel(String reason) {
    cancelled = reason;
    if (runHasFailed) {
      end(new SparkException("Job " + id + " cancelled " + reason));
    }
  }

  /** With no reason, the caller gets Spark's own exception. */
  public synchronized void giveUp(@Nullable String reason) {
    Exception failure = held;
    if (failure != null) {
      end(reason == null ? failure : new SparkException(reason, failure));
    }
  }

  private void end(Exception failure) {
    held = null;
    if (!over) {
      over = true;
      caller.jobFailed(failure);
    }
  }

  public synchronized void runAgain() throws ReflectiveOperationException {
    if (isHeld()) {
      ResultStage last = (ResultStage) run.finalStage();
      List<Object> fields =
          new ArrayList<>(
              Arrays.asList(
                  id, last.rdd(), last.func(), last.partitions(), run.callSite(), listener));
      if (SUBMISSION.getParameterCount() > fields.size() + 1) {
        fields.add(Reflect.field(run, "artifacts"));
      }
      fields.add(run.properties());
      spark
          .dagScheduler()
          .eventProcessLoop()
          .post((DAGSchedulerEvent) SUBMISSION.newInstance(fields.toArray()));
      held = null;
    }
  }
}
