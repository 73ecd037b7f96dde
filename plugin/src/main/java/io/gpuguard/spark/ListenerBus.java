package io.gpuguard.spark;

import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerEvent;

/** Listens to Spark's events, and posts the plugin's own. */
public final class ListenerBus {
  private static final class Internals {
    static void listen(SparkContext spark, SparkListener listener) {
      spark.listenerBus().addToManagementQueue(listener);
    }

    static void post(SparkContext spark, SparkListenerEvent event) {
      spark.listenerBus().post(event);
    }

    static String applicationId(SparkContext spark) {
      return spark.taskScheduler().applicationId();
    }
  }

  private final SparkContext spark;
  private final Features features;

  public ListenerBus(SparkContext spark, Features features) {
    this.spark = spark;
    this.features = features;
  }

  /**
   * Listens on the queue of Spark's own executor management, where no user's slow listener can
   * delay it. A queue of the plugin's own would wake one more thread for each task's start and end.
   */
  public void listen(SparkListener listener) {
    if (!features.install(Feature.EVENTS, () -> Internals.listen(spark, listener))) {
      spark.addSparkListener(listener);
    }
  }

  public void post(SparkListenerEvent event) {
    features.run(Feature.EVENTS, () -> Internals.post(spark, event));
  }

  /** An executor can report a bad GPU before the SparkContext has learned its own id. */
  public String applicationId() {
    String early = features.get(Feature.EVENTS, () -> Internals.applicationId(spark));
    return early != null ? early : String.valueOf(spark.applicationId());
  }
}
