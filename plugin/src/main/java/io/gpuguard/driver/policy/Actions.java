package io.gpuguard.driver.policy;

import io.gpuguard.incident.Quarantine;

/** What the policy can do. No method blocks. */
public interface Actions {
  void cancelStage(int stage, String reason);

  void cancelJob(int job, String reason);

  /** Fails a stage by other means, after cancelling has left it running. */
  void abort(Stage stage, String reason);

  void park(String executorId, String reason);

  /** Ends a parked executor, so that a working one takes its GPU. */
  void release(String executorId);

  /** Puts on record what has no id or times yet. The term is in milliseconds. */
  void announce(Quarantine record, long term);
}
