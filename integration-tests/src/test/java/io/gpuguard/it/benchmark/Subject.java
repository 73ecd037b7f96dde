package io.gpuguard.it.benchmark;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.remote.RapidsHook;

/** What is compared. */
enum Subject {
  STOCK,
  EXCLUDE_ON_FAILURE,
  SPARK_RAPIDS,
  GUARD,
  /** The task calls _exit itself: what the kernel takes to end a JVM, and so the floor. */
  BARE_EXIT;

  /** Takes back what the tests set to be quick. */
  Cluster start(Cluster cluster) {
    cluster.conf.remove("spark.locality.wait").remove("spark.shuffle.io.maxRetries");
    return cluster
        .apart()
        .set(
            "spark.plugins",
            this == GUARD ? Cluster.PLUGIN : this == SPARK_RAPIDS ? RapidsHook.class.getName() : "")
        .set("spark.executor.extraJavaOptions", "")
        .set("spark.excludeOnFailure.enabled", this == EXCLUDE_ON_FAILURE)
        .start();
  }
}
