package io.gpuguard.spark;

import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import org.apache.spark.MapOutputTrackerMaster;
import org.apache.spark.ShuffleStatus;
import org.apache.spark.SparkContext;
import org.apache.spark.rdd.RDD;
import org.apache.spark.scheduler.MapStatus;
import org.apache.spark.scheduler.Task;
import org.apache.spark.scheduler.TaskInfo;
import org.apache.spark.scheduler.TaskSetManager;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.BlockManagerId;
import scala.Option;
import scala.Tuple2;
import scala.collection.mutable.HashSet;

/** What the driver knows of map outputs and cached blocks, and how it hears that they moved. */
public final class MapOutputs {
  private static final Field NOT_TO_RERUN =
      Reflect.declared(TaskSetManager.class, "killedByOtherAttempt");

  /** A map task's output that Spark has accepted. Spark never accepts the output of a held task. */
  public static final class MapOutput {
    public final int shuffle;
    public final long map;
    private final ShuffleStatus all;
    private final MapStatus status;

    private MapOutput(int shuffle, ShuffleStatus all, MapStatus status) {
      this.shuffle = shuffle;
      this.all = all;
      this.status = status;
      map = status.mapId();
    }

    public BlockManagerId address() {
      return status.location();
    }

    public boolean isOn(String executorId) {
      return status.location().executorId().equals(executorId);
    }

    /**
     * Changes only the output's address. Spark's own update would also bring back an output that
     * Spark has discarded, and so mix two runs of a stage.
     */
    public void moveTo(BlockManagerId peer) {
      status.updateLocation(peer);
      all.invalidateSerializedMapOutputStatusCache();
    }
  }

  private MapOutputs() {}

  /** The newest shuffle's come first, as the likeliest to be read. */
  public static List<MapOutput> on(SparkContext spark, String executorId) {
    List<MapOutput> outputs = new ArrayList<>();
    for (Tuple2<Integer, ShuffleStatus> shuffle :
        Reflect.<Tuple2<Integer, ShuffleStatus>>list(tracker(spark).shuffleStatuses())) {
      for (MapStatus status : shuffle._2().<MapStatus[]>withMapStatuses(MapStatus[]::clone)) {
        if (status != null && status.location().executorId().equals(executorId)) {
          outputs.add(new MapOutput(shuffle._1(), shuffle._2(), status));
        }
      }
    }
    outputs.sort(Comparator.comparingInt(output -> -output.shuffle));
    return outputs;
  }

  public static boolean hasShuffle(SparkContext spark, int shuffle) {
    return tracker(spark).containsShuffle(shuffle);
  }

  public static boolean isLocalCheckpoint(SparkContext spark, String block) {
    Option<RDD<?>> rdd = spark.persistentRdds().get(BlockId.apply(block).asRDDId().get().rddId());
    return rdd.isDefined() && rdd.get().isLocallyCheckpointed();
  }

  /** Has the stages that are under way use the outputs where they now are. */
  @SuppressWarnings("unchecked")
  public static void adopt(SparkContext spark, String executorId, List<MapOutput> moved)
      throws IllegalAccessException {
    tracker(spark).incrementEpoch();
    long epoch = tracker(spark).getEpoch();
    synchronized (spark.taskScheduler()) {
      for (TaskSetManager tasks : SchedulerInternals.taskSets(spark)) {
        // An executor keeps the old addresses until it gets a task of a later epoch.
        for (Task<?> task : tasks.tasks()) {
          task.epoch_$eq(epoch);
        }
        // This is the only way to keep Spark from running a lost executor's finished map task
        // again. From 3.4 Spark checks where the output is, but trusts only an output on another
        // host.
        HashSet<Object> notToRerun = (HashSet<Object>) NOT_TO_RERUN.get(tasks);
        moved.stream()
            .filter(output -> tasks.taskInfos().contains(output.map))
            .forEach(output -> notToRerun.add(output.map));
        // Spark would also rerun a task that failed on that executor and has since succeeded
        // elsewhere.
        Reflect.<TaskInfo>list(tasks.taskInfos().values()).stream()
            .filter(task -> task.executorId().equals(executorId))
            .filter(task -> !task.successful())
            .forEach(task -> notToRerun.add(task.taskId()));
      }
    }
  }

  private static MapOutputTrackerMaster tracker(SparkContext spark) {
    return (MapOutputTrackerMaster) spark.env().mapOutputTracker();
  }
}
