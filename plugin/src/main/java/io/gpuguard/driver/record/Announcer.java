package io.gpuguard.driver.record;

import io.gpuguard.spark.Bus;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.SparkListenerEvent;

/** Posts the plugin's events, under the application's id. */
public final class Announcer {
  private final SparkContext spark;
  private final Features features;

  public Announcer(SparkContext spark, Features features) {
    this.spark = spark;
    this.features = features;
  }

  public void post(SparkListenerEvent event) {
    features.run(Feature.EVENTS, () -> Bus.post(spark, event));
  }

  public String applicationId() {
    String early = features.get(Feature.EVENTS, () -> Bus.applicationId(spark));
    return early != null ? early : String.valueOf(spark.applicationId());
  }
}
