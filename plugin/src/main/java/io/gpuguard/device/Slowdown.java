package io.gpuguard.device;

import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * What has held a GPU's clocks back for a minute on end. A power cap is normal, and isn't named.
 */
final class Slowdown {
  private static final long LASTING_MILLIS = 60_000;

  // NVML's clock event reasons.
  private static final long HARDWARE = 0x8;
  private static final long HEAT = 0x20 | 0x40;
  private static final long POWER_BRAKE = 0x80;

  private @Nullable Long since;
  private @Nullable List<String> causes;

  /** Takes NVML's reasons or its refusal, and returns {@link #causes}. */
  synchronized @Nullable List<String> note(long reasons, long now) {
    List<String> seen = new ArrayList<>();
    if (reasons > 0 && (reasons & HEAT) != 0) {
      seen.add("heat");
    }
    if (reasons > 0 && (reasons & POWER_BRAKE) != 0) {
      seen.add("power_brake");
    }
    if (reasons > 0 && (reasons & HARDWARE) != 0 && seen.isEmpty()) {
      seen.add("hardware_slowdown");
    }
    long began = since == null ? now : since;
    since = seen.isEmpty() ? null : began;
    causes = seen.isEmpty() || now - began < LASTING_MILLIS ? null : seen;
    return causes;
  }

  /** Null unless it is slowed. */
  synchronized @Nullable List<String> causes() {
    return causes;
  }
}
