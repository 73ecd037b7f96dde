package io.gpuguard.spark;

import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerEvent;

/** Spark's listener bus. */
public final class Bus {
  private Bus() {}

  /**
   * Listens on the queue of Spark's own executor management, where no user's slow listener can
   * delay it. A queue of the plugin's own would wake one more thread for each task's start and end.
   */
  public static void listen(SparkContext spark, SparkListener listener) {
    spark.listenerBus().addToManagementQueue(listener);
  }

  public static void post(SparkContext spark, SparkListenerEvent event) {
    spark.listenerBus().post(event);
  }

  /** An executor can report a bad GPU before the SparkContext has learned its own id. */
  public static String applicationId(SparkContext spark) {
    return spark.taskScheduler().applicationId();
  }
}
