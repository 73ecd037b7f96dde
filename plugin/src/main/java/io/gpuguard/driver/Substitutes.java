package io.gpuguard.driver;

import io.gpuguard.spark.AllocationInternals;
import java.util.Map;
import java.util.Set;
import org.apache.spark.SparkContext;

/**
 * Asks for one more executor for each that is parked or draining, where the cluster manager takes a
 * total.
 */
final class Substitutes {
  /**
   * A substitute can land on a bad GPU too. Beyond this many, ask for no more substitutes than the
   * application has asked for executors.
   */
  private static final int ALWAYS_ALLOWED = 4;

  private final AllocationInternals allocation;
  private boolean anyParked;

  Substitutes(SparkContext spark) {
    allocation = new AllocationInternals(spark);
  }

  void update(Set<String> parked) throws ReflectiveOperationException {
    if (anyParked || !parked.isEmpty()) {
      allocation.hide(parked);
      Map<Integer, Integer> byProfile = allocation.countByProfile(parked);
      allocation.requestExtra(
          (profile, wanted) ->
              Math.min(byProfile.getOrDefault(profile, 0), Math.max(ALWAYS_ALLOWED, wanted)));
    }
    anyParked = !parked.isEmpty();
  }
}
