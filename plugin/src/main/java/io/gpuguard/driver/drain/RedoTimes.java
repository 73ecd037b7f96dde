package io.gpuguard.driver.drain;

import io.gpuguard.protocol.DrainOrder;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.MapOutputs;
import java.util.HashMap;
import java.util.LongSummaryStatistics;
import java.util.Map;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerStageCompleted;
import org.apache.spark.scheduler.SparkListenerStageSubmitted;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.storage.RDDInfo;

/** How long a task took that made one map output or cached block, for as long as those exist. */
public final class RedoTimes extends SparkListener {
  private final SparkContext spark;
  private final Features features;
  private final Map<Integer, LongSummaryStatistics> byStage = new HashMap<>();
  private final Map<Integer, LongSummaryStatistics> byShuffle = new HashMap<>();
  private final Map<Integer, LongSummaryStatistics> byRdd = new HashMap<>();

  RedoTimes(SparkContext spark, Features features) {
    this.spark = spark;
    this.features = features;
  }

  @Override
  public synchronized void onStageSubmitted(SparkListenerStageSubmitted event) {
    LongSummaryStatistics times = new LongSummaryStatistics();
    byStage.put(event.stageInfo().stageId(), times);
    features.run(
        Feature.DRAIN,
        () -> {
          Integer shuffle = MapOutputs.repeatableShuffleOf(event.stageInfo());
          if (shuffle != null) {
            byShuffle.putIfAbsent(shuffle, times);
          }
          // Later stages only read the cache.
          for (RDDInfo rdd : MapOutputs.rdds(event.stageInfo())) {
            if (rdd.storageLevel().isValid()) {
              byRdd.putIfAbsent(rdd.id(), times);
            }
          }
        });
  }

  @Override
  public synchronized void onTaskEnd(SparkListenerTaskEnd event) {
    LongSummaryStatistics times = byStage.get(event.stageId());
    if (times != null && event.taskInfo().successful()) {
      times.accept(event.taskInfo().duration());
    }
  }

  @Override
  public synchronized void onStageCompleted(SparkListenerStageCompleted event) {
    byStage.remove(event.stageInfo().stageId());
  }

  synchronized void forgetWhatIsGone() {
    byShuffle.keySet().removeIf(shuffle -> !MapOutputs.hasShuffle(spark, shuffle));
    byRdd.keySet().removeIf(rdd -> !MapOutputs.canRecompute(spark, rdd));
  }

  synchronized void addTo(DrainOrder order) {
    forgetWhatIsGone();
    addMeans(byShuffle, order.shuffleMillis);
    addMeans(byRdd, order.rddMillis);
  }

  private static void addMeans(Map<Integer, LongSummaryStatistics> all, Map<Integer, Long> means) {
    all.forEach(
        (id, times) -> {
          if (times.getCount() > 0) {
            means.put(id, (long) times.getAverage());
          }
        });
  }
}
