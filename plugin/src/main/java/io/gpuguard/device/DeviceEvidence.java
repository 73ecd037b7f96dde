package io.gpuguard.device;

import io.gpuguard.record.Blame;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Health;
import org.jspecify.annotations.Nullable;

/** NVML's evidence that a GPU, or its whole host, should get no more tasks. */
public final class DeviceEvidence {
  public final Gpu gpu;
  public final String evidence;
  public final boolean ofHost;

  /** The reading that shows it. */
  public final Health health;

  public boolean isOf(@Nullable Gpu other) {
    return other != null && gpu.isSameAs(other);
  }

  DeviceEvidence(Gpu gpu, Health health, Blame blame) {
    this.gpu = gpu;
    this.health = health;
    evidence = blame.evidence;
    ofHost = blame.target == Blame.Target.HOST;
  }
}
