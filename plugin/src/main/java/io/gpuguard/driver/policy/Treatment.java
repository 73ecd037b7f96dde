package io.gpuguard.driver.policy;

/** Whether an executor gets tasks, and if not, why. */
public enum Treatment {
  WORKING,
  /** Until a partition has been tried on another GPU. */
  PAUSED,
  /** On a GPU that will soon be tried again. It keeps all that it has, and then goes on. */
  PARKED_BRIEFLY,
  /** A substitute is asked for, and when its GPU comes back it is replaced. */
  PARKED;

  public boolean isParked() {
    return this == PARKED || this == PARKED_BRIEFLY;
  }
}
