package io.gpuguard.record;

import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** What NVML said of a GPU. A figure that it would not give is null. */
public final class Health extends Stored {
  private static final long serialVersionUID = 1;

  public @Nullable String driverVersion;
  public boolean lost;
  public @Nullable Boolean missing;
  public @Nullable Integer nvmlError;
  public @Nullable Long uncorrectedEcc;
  public @Nullable Long uncorrectedEccSinceStart;
  public @Nullable Boolean rowRemapPending;
  public @Nullable Boolean rowRemapFailed;
  public @Nullable Boolean pageRetirementPending;
  public @Nullable String recoveryAction;
  public @Nullable Long memoryUsedBytes;
  public @Nullable Long memoryTotalBytes;
  public @Nullable List<String> slowedBy;
  public List<Integer> xids = new ArrayList<>();

  /** A context takes a few hundred MiB. False if NVML gave no figures. */
  public boolean hasRoomForAContext() {
    return memoryUsedBytes != null
        && memoryTotalBytes != null
        && memoryTotalBytes - memoryUsedBytes >= 1L << 30;
  }

  /** Whether NVML doesn't list the GPU at all. */
  public boolean showsNoSuchGpu() {
    return Boolean.TRUE.equals(missing);
  }

  public boolean showsFullMemory() {
    return memoryUsedBytes != null
        && memoryTotalBytes != null
        && memoryUsedBytes >= 0.9 * memoryTotalBytes;
  }
}
