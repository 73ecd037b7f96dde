package io.gpuguard.policy;

import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Links a crash to a rise in its GPU's count of uncorrected ECC errors. The crashed executor can't
 * report the rise, but its replacement sees it.
 */
final class EccHistory {
  /** The driver may hear of the crash and of the rise in either order, up to this far apart. */
  private static final long WITHIN_MILLIS = TimeUnit.MINUTES.toMillis(10);

  private String lastExecutor = "";
  private long atItsStart = -1;
  private long rise;
  private long roseAt;
  private long crashedAt = -WITHIN_MILLIS;

  /** Returns the evidence against the GPU, if there is now any. */
  @Nullable String started(String executorId, long errors, long now) {
    // An executor raises its own figure when it outlives errors that were another process's.
    if (atItsStart >= 0 && errors > atItsStart && !executorId.equals(lastExecutor)) {
      rise = errors - atItsStart;
      roseAt = now;
    }
    lastExecutor = executorId;
    atItsStart = errors;
    return evidence(now);
  }

  /** Returns the evidence against the GPU, if there is now any. */
  @Nullable String crashed(long now) {
    crashedAt = now;
    return evidence(now);
  }

  private @Nullable String evidence(long now) {
    if (rise == 0 || now - Math.min(roseAt, crashedAt) >= WITHIN_MILLIS) {
      return null;
    }
    String evidence =
        "NVML: uncorrected ECC errors rose by "
            + rise
            + " since the start of an executor that crashed.";
    rise = 0;
    return evidence;
  }
}
