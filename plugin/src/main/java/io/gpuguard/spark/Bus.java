package io.gpuguard.spark;

import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerEvent;

/** Spark's listener bus. */
public final class Bus {
  private Bus() {}

  /** On a queue of its own, where a user's slow listener can't delay or drop events. */
  public static void listen(SparkContext spark, SparkListener listener) {
    spark.listenerBus().addToQueue(listener, "gpuGuard");
  }

  public static void post(SparkContext spark, SparkListenerEvent event) {
    spark.listenerBus().post(event);
  }

  /** An executor can be found sick before the context has learned its own id. */
  public static String applicationId(SparkContext spark) {
    return spark.taskScheduler().applicationId();
  }
}
