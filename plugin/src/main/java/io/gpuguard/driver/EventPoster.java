package io.gpuguard.driver;

import io.gpuguard.spark.Bus;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.SparkListenerEvent;

/** Posts the plugin's events, under the application's id. */
final class EventPoster {
  private final SparkContext spark;
  private final Features features;

  EventPoster(SparkContext spark, Features features) {
    this.spark = spark;
    this.features = features;
  }

  void post(SparkListenerEvent event) {
    features.run(Feature.EVENTS, () -> Bus.post(spark, event));
  }

  String applicationId() {
    String early = features.get(Feature.EVENTS, () -> Bus.applicationId(spark));
    return early != null ? early : String.valueOf(spark.applicationId());
  }
}
