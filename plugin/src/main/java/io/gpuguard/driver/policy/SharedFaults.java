package io.gpuguard.driver.policy;

import io.gpuguard.driver.policy.KnownGpus.KnownGpu;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Tells when executors that share a GPU have died of one fault. */
final class SharedFaults {
  private static final long WITHIN_MILLIS = 10_000;

  private static final class Fault {
    final String incidentId;
    final long at;

    Fault(String incidentId, long at) {
      this.incidentId = incidentId;
      this.at = at;
    }
  }

  private final Map<KnownGpu, Fault> latest = new HashMap<>();

  /** Returns the id of the incident that this one shares its fault with, if there is one. */
  @Nullable String note(String incidentId, KnownGpu gpu, long executorJoinedAt, long now) {
    Fault first = latest.get(gpu);
    // Only an executor that was there before the first death can have died with it.
    if (first != null && executorJoinedAt < first.at && now - first.at <= WITHIN_MILLIS) {
      return first.incidentId;
    }
    latest.put(gpu, new Fault(incidentId, now));
    return null;
  }

  void expire(long now) {
    latest.values().removeIf(fault -> now - fault.at > WITHIN_MILLIS);
  }
}
