package io.gpuguard.policy;

import io.gpuguard.policy.KnownGpus.KnownGpu;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Links a crash to a rise in its GPU's count of uncorrected ECC errors. The crashed executor can't
 * report the rise, but its replacement sees it.
 */
final class EccHistory {
  /** The driver may hear of the crash and of the rise in either order, up to this far apart. */
  private static final long WITHIN_MILLIS = TimeUnit.MINUTES.toMillis(10);

  private static final class EccCounts {
    String executorId = "";
    long atItsStart = -1;
    long rise;
    long roseAt;
    long crashedAt = -WITHIN_MILLIS;
  }

  private final Map<KnownGpu, EccCounts> counts = new HashMap<>();

  /** Returns the evidence against the GPU, if there is now any. */
  @Nullable String started(KnownGpu gpu, String executorId, long errors, long now) {
    EccCounts known = counts.computeIfAbsent(gpu, key -> new EccCounts());
    // An executor raises its own figure when it outlives errors that were another process's.
    if (known.atItsStart >= 0
        && errors > known.atItsStart
        && !executorId.equals(known.executorId)) {
      known.rise = errors - known.atItsStart;
      known.roseAt = now;
    }
    known.executorId = executorId;
    known.atItsStart = errors;
    return evidence(known, now);
  }

  /** Returns the evidence against the GPU, if there is now any. */
  @Nullable String crashed(KnownGpu gpu, long now) {
    EccCounts known = counts.computeIfAbsent(gpu, key -> new EccCounts());
    known.crashedAt = now;
    return evidence(known, now);
  }

  private static @Nullable String evidence(EccCounts known, long now) {
    if (known.rise == 0 || now - Math.min(known.roseAt, known.crashedAt) >= WITHIN_MILLIS) {
      return null;
    }
    String evidence =
        "NVML: uncorrected ECC errors rose by "
            + known.rise
            + " since the start of an executor that crashed.";
    known.rise = 0;
    return evidence;
  }

  void forget(Predicate<KnownGpu> which) {
    counts.keySet().removeIf(which);
  }
}
