package io.gpuguard.spark;

import io.gpuguard.support.Optionally;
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
    T make(int id, int job, int profile, int slotsNeeded, int runningTasks);
  }

  public final BarrierJobs barrierJobs;
  private final SparkContext spark;
  private final Optionally reading =
      new Optionally(
          "can't read the scheduler of this Spark, so a job that quarantine starves will wait");
  private final Optionally aborting = new Optionally("can't abort a stage on this Spark");

  public SchedulerInternals(SparkContext spark) {
    this.spark = spark;
    barrierJobs = new BarrierJobs(spark);
  }

  /** Takes no lock: the pools are concurrent queues, and a count may be a moment old. */
  public <T> List<T> stages(StageMaker<T> maker) {
    List<T> stages = new ArrayList<>();
    reading.run(
        () -> {
          for (TaskSetManager tasks : taskSets(spark)) {
            stages.add(
                maker.make(
                    tasks.stageId(),
                    tasks.priority(),
                    tasks.taskSet().resourceProfileId(),
                    tasks.isBarrier() ? tasks.numTasks() : 1,
                    tasks.runningTasks()));
          }
        });
    return stages;
  }

  public void abort(int stage, String reason) {
    aborting.run(
        () ->
            taskSets(spark).stream()
                .filter(tasks -> tasks.stageId() == stage)
                .forEach(tasks -> tasks.abort(reason, Option.empty())));
  }

  public int slots(int profile) {
    Integer slots =
        reading.get(() -> spark.schedulerBackend().maxNumConcurrentTasks(profile(profile)));
    return slots == null ? Integer.MAX_VALUE : slots;
  }

  public boolean suits(String executorId, int profile) {
    return Boolean.TRUE.equals(
        reading.get(
            () -> {
              int own =
                  ((CoarseGrainedSchedulerBackend) spark.schedulerBackend())
                      .getExecutorResourceProfileId(executorId);
              // From Spark 3.4, a profile that asks nothing of executors runs on the default ones.
              return own == profile
                  || (own == ResourceProfile.DEFAULT_RESOURCE_PROFILE_ID()
                      && profile(profile).executorResourcesJMap().isEmpty()
                      && spark.executorAllocationManager().isEmpty());
            }));
  }

  /** True if that can't be told. */
  public boolean isAtWork(String executorId) {
    return !Boolean.FALSE.equals(
        reading.get(() -> ((TaskSchedulerImpl) spark.taskScheduler()).isExecutorBusy(executorId)));
  }

  private ResourceProfile profile(int id) {
    return spark.resourceProfileManager().resourceProfileFromId(id);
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
