package io.gpuguard.spark;

import io.gpuguard.support.Optionally;
import java.util.HashSet;
import java.util.Set;
import org.apache.commons.lang3.StringUtils;
import org.apache.hadoop.util.ShutdownHookManager;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkStageInfo;
import org.apache.spark.scheduler.ExecutorDecommissionInfo;
import org.apache.spark.scheduler.ExecutorExited;
import org.apache.spark.scheduler.JobFailed;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerEvent;
import org.apache.spark.scheduler.SparkListenerExecutorExcluded;
import org.apache.spark.scheduler.SparkListenerExecutorUnexcluded;
import org.apache.spark.scheduler.SparkListenerJobEnd;
import org.apache.spark.scheduler.SparkListenerJobStart;
import org.apache.spark.scheduler.cluster.CoarseGrainedClusterMessages.RemoveExecutor;
import org.apache.spark.scheduler.cluster.CoarseGrainedSchedulerBackend;
import org.jspecify.annotations.Nullable;
import scala.Option;

/** What the driver needs from Spark's private API. Each call that fails says so once. */
public final class DriverInternals {
  private static final int LAST_PRIORITY = 20;

  private final SparkContext spark;
  private final Optionally removal =
      new Optionally(
          "can't remove executors on this Spark. A halt is a plain exit, and Spark charges its tasks");
  private final Optionally forgetting =
      new Optionally("can't drop a halted executor's cached blocks early on this Spark");
  private final Optionally naming = new Optionally("could not look up a stage's call site");
  private final Optionally posting = new Optionally("can't post events on this Spark");
  private final Optionally parking =
      new Optionally(
          "can't park a running executor on this Spark. New executors on a bad GPU are still parked");

  public DriverInternals(SparkContext spark) {
    this.spark = spark;
  }

  /** By reflection, because Seq is another type in each Scala version. */
  public static Set<Integer> stageIds(SparkListenerJobStart event) {
    try {
      return new HashSet<>(Reflect.<Integer>list(event, "stageIds"));
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("SparkListenerJobStart has no stageIds", e);
    }
  }

  /** The message of a job's failure, or null if it succeeded. */
  public static @Nullable String failure(SparkListenerJobEnd event) {
    return event.jobResult() instanceof JobFailed
        ? String.valueOf(((JobFailed) event.jobResult()).exception().getMessage())
        : null;
  }

  /** After Spark's, of priority 40, and before Hadoop closes its file systems, at 10. */
  public static void addLastShutdownHook(Runnable hook) {
    ShutdownHookManager.get().addShutdownHook(hook, LAST_PRIORITY);
  }

  public static void removeShutdownHook(Runnable hook) {
    if (!ShutdownHookManager.get().isShutdownInProgress()) {
      ShutdownHookManager.get().removeShutdownHook(hook);
    }
  }

  /** An executor can be found sick before the context has learned its own id. */
  public String applicationId() {
    return spark.taskScheduler().applicationId();
  }

  /** Its call site, as the Spark UI shows it. */
  public @Nullable String stageName(int stage) {
    Option<SparkStageInfo> info = naming.get(() -> spark.statusTracker().getStageInfo(stage));
    return info == null || info.isEmpty() ? null : info.get().name();
  }

  /** Removes an executor as "not caused by the application", so that no task is charged. */
  public void remove(String executorId, int exitCode, String reason) {
    removal.run(
        () ->
            backend()
                .driverEndpoint()
                .send(
                    new RemoveExecutor(
                        executorId, new ExecutorExited(exitCode, false, withoutMarkup(reason)))));
  }

  /**
   * Spark would forget them a moment after the executor, when a retry may already have read one.
   */
  public void forgetBlocksOf(String executorId) {
    forgetting.run(() -> spark.env().blockManager().master().removeExecutorAsync(executorId));
  }

  /** On a queue of its own if it can, where a user's slow listener can't delay or drop events. */
  public void listen(SparkListener listener) {
    if (!new Optionally("shares a listener queue on this Spark")
        .run(() -> spark.listenerBus().addToQueue(listener, "gpuGuard"))) {
      spark.addSparkListener(listener);
    }
  }

  public void post(SparkListenerEvent event) {
    posting.run(() -> spark.listenerBus().post(event));
  }

  /** Offers an executor no more tasks. It isn't told, so it stays alive and keeps its GPU. */
  public boolean park(String executorId, String reason) {
    return parking.run(
        () ->
            backend()
                .decommissionExecutor(
                    executorId,
                    new ExecutorDecommissionInfo(withoutMarkup(reason), Option.empty()),
                    false,
                    true));
  }

  /** Only the UI, the event log and users' listeners hear these events. The scheduler doesn't. */
  public void showAsExcluded(String executorId, boolean excluded) {
    long now = System.currentTimeMillis();
    posting.run(
        () ->
            post(
                excluded
                    ? new SparkListenerExecutorExcluded(now, executorId, 0)
                    : new SparkListenerExecutorUnexcluded(now, executorId)));
  }

  /** The Spark UI's timeline puts an executor's loss reason into its page unescaped. */
  private static String withoutMarkup(String reason) {
    return StringUtils.replaceChars(reason, "<>\"&", "[]'+");
  }

  private CoarseGrainedSchedulerBackend backend() {
    return (CoarseGrainedSchedulerBackend) spark.schedulerBackend();
  }
}
