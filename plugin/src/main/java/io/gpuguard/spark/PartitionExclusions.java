package io.gpuguard.spark;

import java.lang.reflect.Field;
import java.util.Collections;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiPredicate;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.ExecutorFailuresInTaskSet;
import org.apache.spark.scheduler.HealthTracker;
import org.apache.spark.scheduler.TaskSetExcludelist;
import org.apache.spark.scheduler.TaskSetManager;
import org.apache.spark.util.SystemClock;
import org.jspecify.annotations.Nullable;
import org.objenesis.ObjenesisHelper;
import scala.Option;

/** Keeps single partitions off some executors, which go on taking all other tasks. */
public final class PartitionExclusions {
  private static final Field LIST =
      Reflect.declared(TaskSetManager.class, "taskSetExcludelistHelperOpt");
  private static final Field TRACKER = Reflect.declared(TaskSetManager.class, "healthTracker");

  /**
   * Takes the place of a task set's own list, which exists only under excludeOnFailure and goes on
   * working behind this one.
   */
  private static final class Excludelist extends TaskSetExcludelist {
    private @Nullable TaskSetExcludelist sparks;
    private BiPredicate<String, Integer> excludes;

    /** Never called, because its parameters differ between releases. */
    @SuppressWarnings("NullAway")
    private Excludelist() {
      super(null, null, 0, 0, null);
    }

    @Override
    public boolean isExecutorExcludedForTask(String executorId, int index) {
      return (sparks != null && sparks.isExecutorExcludedForTask(executorId, index))
          || (excludes.test(executorId, index) && isChoosingATask());
    }

    /** Spark also asks whether a task can run nowhere, and would then abort its stage. */
    private static boolean isChoosingATask() {
      return SparkFrame.CHOOSES_A_TASK.isIn(new Throwable().getStackTrace());
    }

    @Override
    public boolean isNodeExcludedForTask(String node, int index) {
      return sparks != null && sparks.isNodeExcludedForTask(node, index);
    }

    @Override
    public boolean isExecutorExcludedForTaskSet(String executorId) {
      return sparks != null && sparks.isExecutorExcludedForTaskSet(executorId);
    }

    @Override
    public boolean isNodeExcludedForTaskSet(String node) {
      return sparks != null && sparks.isNodeExcludedForTaskSet(node);
    }

    @Override
    public void updateExcludedForFailedTask(
        String host, String executorId, int index, String reason) {
      if (sparks != null) {
        sparks.updateExcludedForFailedTask(host, executorId, index, reason);
      }
    }

    @Override
    public scala.collection.mutable.HashMap<String, ExecutorFailuresInTaskSet> execToFailures() {
      return sparks != null ? sparks.execToFailures() : new scala.collection.mutable.HashMap<>();
    }

    @Override
    public String getLatestFailureReason() {
      return sparks != null ? sparks.getLatestFailureReason() : "";
    }
  }

  private final SparkContext spark;

  /** Executor ids, by stage and then by partition. */
  private final Map<Integer, Map<Integer, Set<String>>> excluded = new ConcurrentHashMap<>();

  public PartitionExclusions(SparkContext spark) {
    this.spark = spark;
  }

  /** Replaces what was set for the partition before. */
  public void set(int stage, int partition, Set<String> executorIds) throws IllegalAccessException {
    Map<Integer, Set<String>> ofStage =
        excluded.computeIfAbsent(stage, id -> new ConcurrentHashMap<>());
    Set<String> before =
        executorIds.isEmpty() ? ofStage.remove(partition) : ofStage.put(partition, executorIds);
    excluded.remove(stage, Collections.emptyMap());
    applyToNewAttempts();
    if (before != null && !executorIds.containsAll(before)) {
      spark.schedulerBackend().reviveOffers();
    }
  }

  /** Each attempt of a stage is a new task set. */
  public void applyToNewAttempts() throws IllegalAccessException {
    if (excluded.isEmpty()) {
      return;
    }
    synchronized (spark.taskScheduler()) {
      for (TaskSetManager tasks : SchedulerInternals.taskSets(spark)) {
        Option<TaskSetExcludelist> list = tasks.taskSetExcludelistHelperOpt();
        if (excluded.containsKey(tasks.stageId())
            && !(list.isDefined() && list.get() instanceof Excludelist)) {
          install(tasks, list.isDefined() ? list.get() : null);
        }
      }
    }
  }

  private void install(TaskSetManager tasks, @Nullable TaskSetExcludelist sparks)
      throws IllegalAccessException {
    if (((Option<?>) TRACKER.get(tasks)).isEmpty()) {
      // Spark 3 takes it that a task set with a list has a tracker. This one is told of no failure.
      TRACKER.set(
          tasks,
          Option.apply(
              new HealthTracker(
                  spark.listenerBus(), new SparkConf(false), Option.empty(), new SystemClock())));
    }
    Excludelist list = ObjenesisHelper.newInstance(Excludelist.class);
    list.sparks = sparks;
    list.excludes =
        (executorId, index) ->
            excluded
                .getOrDefault(tasks.stageId(), Collections.emptyMap())
                .getOrDefault(tasks.tasks()[index].partitionId(), Collections.emptySet())
                .contains(executorId);
    LIST.set(tasks, Option.apply(list));
  }
}
