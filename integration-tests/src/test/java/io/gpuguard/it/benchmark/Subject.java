package io.gpuguard.it.benchmark;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.remote.RapidsHook;

/** What is compared. */
enum Subject {
  STOCK,
  EXCLUDE_ON_FAILURE,
  SPARK_RAPIDS,
  GUARD,
  GUARD_WITH_DRAIN,
  /** The task calls _exit itself: what the kernel takes to end a JVM, and so the floor. */
  BARE_EXIT;

  /** Takes back what the tests set to be quick. */
  Cluster start(Cluster cluster) {
    cluster.conf.remove("spark.locality.wait").remove("spark.shuffle.io.maxRetries");
    boolean guard = this == GUARD || this == GUARD_WITH_DRAIN;
    return cluster
        .draining(this == GUARD_WITH_DRAIN ? "60s" : "0")
        .set(
            "spark.plugins",
            guard ? Cluster.PLUGIN : this == SPARK_RAPIDS ? RapidsHook.class.getName() : "")
        .set("spark.executor.extraJavaOptions", "")
        .set("spark.excludeOnFailure.enabled", this == EXCLUDE_ON_FAILURE)
        .start();
  }
}
