package io.gpuguard.spark;

import java.util.ArrayList;
import java.util.List;
import org.apache.spark.SparkContext;
import org.apache.spark.resource.ResourceProfile;
import org.apache.spark.scheduler.Schedulable;
import org.apache.spark.scheduler.TaskScheduler;
import org.apache.spark.scheduler.TaskSchedulerImpl;
import org.apache.spark.scheduler.TaskSetManager;
import org.apache.spark.scheduler.cluster.CoarseGrainedSchedulerBackend;
import scala.Option;

/** Reads the scheduler's own state, which no dropped event can put out of date. */
public final class SchedulerInternals {
  /** Makes the caller's view of a stage. */
  public interface StageMaker<T> {
    T make(int id, int job, int profile, boolean barrier, int slotsNeeded, int runningTasks);
  }

  private SchedulerInternals() {}

  /** Takes no lock: the pools are concurrent queues, and a count may be a moment old. */
  public static <T> List<T> stages(SparkContext spark, StageMaker<T> maker) {
    List<T> stages = new ArrayList<>();
    for (TaskSetManager tasks : taskSets(spark)) {
      stages.add(
          maker.make(
              tasks.stageId(),
              tasks.priority(),
              tasks.taskSet().resourceProfileId(),
              tasks.isBarrier(),
              tasks.isBarrier() ? tasks.numTasks() : 1,
              tasks.runningTasks()));
    }
    return stages;
  }

  /** Barrier jobs that Spark won't accept until there are more slots. They have no event. */
  public static List<Integer> jobsShortOfSlots(SparkContext spark) {
    List<Integer> jobs = new ArrayList<>();
    if (spark.dagScheduler() != null) {
      spark
          .dagScheduler()
          .barrierJobIdToNumTasksCheckFailures()
          .keySet()
          .forEach(job -> jobs.add((Integer) job));
    }
    return jobs;
  }

  public static void abort(SparkContext spark, int stage, String reason) {
    taskSets(spark).stream()
        .filter(tasks -> tasks.stageId() == stage)
        .forEach(tasks -> tasks.abort(reason, Option.empty()));
  }

  public static int slots(SparkContext spark, int profile) {
    return spark
        .schedulerBackend()
        .maxNumConcurrentTasks(spark.resourceProfileManager().resourceProfileFromId(profile));
  }

  public static boolean suits(SparkContext spark, String executorId, int profile) {
    int own =
        ((CoarseGrainedSchedulerBackend) spark.schedulerBackend())
            .getExecutorResourceProfileId(executorId);
    // From Spark 3.4, a profile that asks nothing of executors runs on the default ones.
    return own == profile
        || (own == ResourceProfile.DEFAULT_RESOURCE_PROFILE_ID()
            && spark
                .resourceProfileManager()
                .resourceProfileFromId(profile)
                .executorResourcesJMap()
                .isEmpty()
            && spark.executorAllocationManager().isEmpty());
  }

  public static boolean isAtWork(SparkContext spark, String executorId) {
    return ((TaskSchedulerImpl) spark.taskScheduler()).isExecutorBusy(executorId);
  }

  static List<TaskSetManager> taskSets(SparkContext spark) {
    List<TaskSetManager> found = new ArrayList<>();
    // Plugins start before the scheduler does.
    TaskScheduler scheduler = spark.taskScheduler();
    if (scheduler != null) {
      collect(scheduler.rootPool(), found);
    }
    return found;
  }

  private static void collect(Schedulable node, List<TaskSetManager> found) {
    if (!(node instanceof TaskSetManager)) {
      node.schedulableQueue().forEach(child -> collect(child, found));
    } else if (!((TaskSetManager) node).isZombie()) {
      found.add((TaskSetManager) node);
    }
  }
}
