package io.gpuguard.child;

/** Where a process under the executor stands. Entering {@link #REPORTED} makes its one incident. */
enum ChildState {
  HEALTHY,
  /**
   * Its context is dead, and whatever uses its output has been stopped. Its code or stack may still
   * come.
   */
  FAULTED,
  /**
   * It has crashed or could not start CUDA. That is an incident only if its task fails, since a
   * task may get over it.
   */
  CRASHED,
  /** It is being ended, unless this is a trial. */
  REPORTED,
  GONE;

  enum Event {
    FAULT,
    DESCRIBED,
    CRASH,
    TASK_FAILED,
    TASK_OVER,
    EXIT
  }

  ChildState after(Event event) {
    switch (this) {
      case HEALTHY:
        return event == Event.FAULT
            ? FAULTED
            : event == Event.CRASH ? CRASHED : event == Event.EXIT ? GONE : this;
      case FAULTED:
        return event == Event.DESCRIBED || event == Event.EXIT ? REPORTED : this;
      case CRASHED:
        return event == Event.FAULT
            ? FAULTED
            : event == Event.TASK_FAILED ? REPORTED : event == Event.TASK_OVER ? HEALTHY : this;
      case REPORTED:
        return event == Event.EXIT ? GONE : this;
      case GONE:
        return this;
    }
    throw new AssertionError(this);
  }
}
