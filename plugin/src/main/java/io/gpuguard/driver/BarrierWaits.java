package io.gpuguard.driver;

import io.gpuguard.policy.Stage;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.SchedulerTap;
import io.gpuguard.spark.UnacceptedJobs;
import io.gpuguard.support.Latest;
import java.util.Set;
import java.util.function.Consumer;
import org.apache.spark.SparkContext;
import org.jspecify.annotations.Nullable;

/** Lets the policy time and end the wait of a barrier job that Spark has not accepted. */
final class BarrierWaits {
  private final SparkContext spark;
  private final Features features;
  private final Consumer<String> warn;
  private final Set<Integer> warned = Latest.set();
  private final @Nullable UnacceptedJobs jobs;

  BarrierWaits(SparkContext spark, Features features, Consumer<String> warn) {
    this.spark = spark;
    this.features = features;
    this.warn = warn;
    jobs = features.get(Feature.BARRIER_WAITS, () -> new UnacceptedJobs(spark));
  }

  /** Call when an executor is parked. Until then, Spark's scheduler is left as it is. */
  void watch() {
    UnacceptedJobs known = jobs;
    if (known != null) {
      features.install(Feature.BARRIER_WAITS, () -> SchedulerTap.add(spark, known));
    }
  }

  Stage stageOf(int job) {
    UnacceptedJobs known = jobs;
    Integer ranks =
        known == null ? null : features.get(Feature.BARRIER_WAITS, () -> known.ranks(job));
    return Stage.unsubmitted(job, ranks == null ? Stage.UNKNOWN_RANKS : ranks);
  }

  /** Returns whether the job has been failed. Either way, the reason is logged once. */
  boolean fail(int job, String reason) {
    UnacceptedJobs known = jobs;
    if (warned.add(job)) {
      warn.accept("Job " + job + " has too few slots: " + reason);
    }
    return known != null
        && Boolean.TRUE.equals(features.get(Feature.BARRIER_WAITS, () -> known.fail(job, reason)));
  }

  void tick() {
    UnacceptedJobs known = jobs;
    if (known != null) {
      features.run(Feature.BARRIER_WAITS, known::forgetAccepted);
    }
  }
}
