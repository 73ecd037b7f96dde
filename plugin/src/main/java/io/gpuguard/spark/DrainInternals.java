package io.gpuguard.spark;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.spark.ExecutorLostFailure;
import org.apache.spark.MapOutputTrackerMaster;
import org.apache.spark.ShuffleStatus;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskState;
import org.apache.spark.scheduler.MapStatus;
import org.apache.spark.scheduler.Task;
import org.apache.spark.scheduler.TaskInfo;
import org.apache.spark.scheduler.TaskSchedulerImpl;
import org.apache.spark.scheduler.TaskSetManager;
import scala.Option;
import scala.Tuple2;
import scala.reflect.ClassTag$;

/** What the driver needs from Spark's private API while an executor drains. */
public final class DrainInternals {
  /** A map task's output that Spark has accepted, as it has none of a held task's. */
  public static final class MapOutput {
    public final int shuffle;
    public final long map;
    private final MapStatus status;

    private MapOutput(int shuffle, MapStatus status) {
      this.shuffle = shuffle;
      this.status = status;
      map = status.mapId();
    }

    public boolean isOn(String executorId) {
      return status.location().executorId().equals(executorId);
    }
  }

  private final SparkContext spark;

  public DrainInternals(SparkContext spark) {
    this.spark = spark;
  }

  /** The newest shuffle's come first, as the likeliest to be read. */
  public List<MapOutput> outputsOn(String executorId) {
    Map<Integer, ShuffleStatus> shuffles = new TreeMap<>(Comparator.reverseOrder());
    Reflect.<Tuple2<Integer, ShuffleStatus>>list(tracker().shuffleStatuses())
        .forEach(shuffle -> shuffles.put(shuffle._1(), shuffle._2()));
    List<MapOutput> outputs = new ArrayList<>();
    shuffles.forEach(
        (id, shuffle) -> {
          for (MapStatus status : shuffle.<MapStatus[]>withMapStatuses(MapStatus[]::clone)) {
            if (status != null && status.location().executorId().equals(executorId)) {
              outputs.add(new MapOutput(id, status));
            }
          }
        });
    return outputs;
  }

  /** Ends its tasks as its removal would have: they run again elsewhere, uncharged. */
  public void rerunTasksOf(String executorId, List<Long> except, String reason) {
    TaskSchedulerImpl scheduler = (TaskSchedulerImpl) spark.taskScheduler();
    ExecutorLostFailure spared = new ExecutorLostFailure(executorId, false, Option.apply(reason));
    synchronized (scheduler) {
      for (Tuple2<Long, String> task :
          Reflect.<Tuple2<Long, String>>list(scheduler.taskIdToExecutorId())) {
        if (task._2().equals(executorId) && !except.contains(task._1())) {
          scheduler.statusUpdate(
              task._1(),
              TaskState.FAILED(),
              spark
                  .env()
                  .closureSerializer()
                  .newInstance()
                  .serialize(spared, ClassTag$.MODULE$.AnyRef()));
        }
      }
    }
  }

  /** Has the stages that are under way use the outputs where they now are. */
  @SuppressWarnings("unchecked")
  public void adopt(String executorId, List<MapOutput> moved) throws IllegalAccessException {
    tracker().incrementEpoch();
    long epoch = tracker().getEpoch();
    synchronized (spark.taskScheduler()) {
      for (TaskSetManager tasks : SchedulerInternals.taskSets(spark)) {
        // An executor keeps the old addresses until it gets a task of a later epoch.
        for (Task<?> task : tasks.tasks()) {
          task.epoch_$eq(epoch);
        }
        // The one way to keep Spark from running a lost executor's finished map task again. From
        // 3.4 it looks where the output is, but only believes in one that is on another host.
        scala.collection.mutable.HashSet<Object> notToRerun =
            (scala.collection.mutable.HashSet<Object>) Reflect.field(tasks, "killedByOtherAttempt");
        moved.stream()
            .filter(output -> tasks.taskInfos().contains(output.map))
            .forEach(output -> notToRerun.add(output.map));
        // It would also rerun a task that failed there and has since succeeded elsewhere.
        Reflect.<TaskInfo>list(tasks.taskInfos().values()).stream()
            .filter(task -> task.executorId().equals(executorId))
            .filter(task -> task.failed() || task.killed())
            .forEach(task -> notToRerun.add(task.taskId()));
      }
    }
  }

  private MapOutputTrackerMaster tracker() {
    return (MapOutputTrackerMaster) spark.env().mapOutputTracker();
  }
}
