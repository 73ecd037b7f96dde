package io.gpuguard.policy;

/** Whether an executor gets tasks, and if not, why. */
public enum ExecutorState {
  WORKING,
  /** Gets no tasks until a partition has been tried on another GPU. */
  PAUSED,
  /**
   * Gets no tasks because its GPU has a short quarantine. The executor keeps its blocks, and gets
   * tasks again afterwards.
   */
  PARKED_BRIEFLY,
  /**
   * Gets no tasks because its GPU is quarantined. Another executor is requested meanwhile, and this
   * one is replaced when the quarantine ends.
   */
  PARKED;

  public boolean isParked() {
    return this == PARKED || this == PARKED_BRIEFLY;
  }
}
