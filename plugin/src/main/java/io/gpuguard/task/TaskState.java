package io.gpuguard.task;

/** What becomes of a task on a halted executor. */
public enum TaskState {
  /**
   * Every task of a healthy executor. After the verdict, it may not succeed until the driver has
   * answered.
   */
  RUNNING,
  /** It is in its job's last stage, so running it again could send its rows twice. */
  FINISHING,
  /** It must not succeed, and its thread is about to be suspended. */
  STOPPING,
  /**
   * Spark's JDBC writer had committed its rows when it was to stop. Running it again could only
   * double them.
   */
  COMMITTED,
  /** Its thread will never run again, so Spark may run the task elsewhere. */
  STOPPED,
  /** It has passed the last check, and Spark is about to hear of its success. */
  SUCCEEDED;

  public enum Event {
    ALLOW,
    STOP,
    FOUND_COMMITTED,
    THREAD_STOPPED,
    SUCCEED
  }

  public TaskState after(Event event) {
    if (this == STOPPED || this == SUCCEEDED) {
      return this;
    }
    switch (event) {
      case ALLOW:
        return this == RUNNING ? FINISHING : this;
      case STOP:
        return this == COMMITTED ? this : STOPPING;
      case FOUND_COMMITTED:
        return this == STOPPING ? COMMITTED : this;
      case THREAD_STOPPED:
        return STOPPED;
      case SUCCEED:
        return mayFinish() ? SUCCEEDED : this;
    }
    throw new AssertionError(event);
  }

  boolean mayFinish() {
    return this == FINISHING || this == COMMITTED;
  }
}
