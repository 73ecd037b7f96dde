package io.gpuguard.driver.policy;

import io.gpuguard.incident.Gpu;
import org.jspecify.annotations.Nullable;

/** What the policy can do. No method blocks. */
public interface Actions {
  void cancelStage(int stage, String reason);

  void cancelJob(int job, String reason);

  /** Fails a stage by other means, after cancelling has left it running. */
  void abort(Stage stage, String reason);

  void park(String executorId, String reason);

  /** Ends a parked executor, so that a working one takes its GPU. */
  void release(String executorId);

  /** The GPU is null for the whole host, and the term is in milliseconds. */
  void announceQuarantine(
      String host, @Nullable Gpu gpu, boolean onSuspicion, String reason, long term);
}
