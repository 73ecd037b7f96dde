package io.gpuguard.spark;

import org.apache.spark.SparkContext;

/**
 * The one place that stops Spark from offering tasks to a running executor: by a pause, which can
 * be undone, or by decommissioning, which can't. Each method returns whether it worked.
 */
public final class Offers {
  private final SparkContext spark;
  private final Features features;

  public Offers(SparkContext spark, Features features) {
    this.spark = spark;
    this.features = features;
  }

  public boolean pause(String executorId) {
    return features.run(Feature.PAUSING, () -> Pauses.set(spark, executorId, true));
  }

  public boolean resume(String executorId) {
    return features.run(
        Feature.PAUSING,
        () -> {
          Pauses.set(spark, executorId, false);
          Pauses.offerAgain(spark);
        });
  }

  /** For a drain or for parking, whichever the feature says. */
  public boolean decommission(Feature feature, String executorId, String reason) {
    // Spark refuses to decommission a paused executor.
    features.run(Feature.PAUSING, () -> Pauses.set(spark, executorId, false));
    return features.run(feature, () -> Decommissions.begin(spark, executorId, reason));
  }
}
