package io.gpuguard.driver.policy;

/** A stage that has tasks running or waiting to run, as the scheduler sees it now. */
public final class Stage {
  public final int id;

  /** The first job that needed it. */
  public final int job;

  /** The resource profile that its tasks ask for. */
  final int profile;

  /** How many tasks must start together: 1, unless it is a barrier stage. */
  final int slotsNeeded;

  final int runningTasks;

  public Stage(int id, int job, int profile, int slotsNeeded, int runningTasks) {
    this.id = id;
    this.job = job;
    this.profile = profile;
    this.slotsNeeded = slotsNeeded;
    this.runningTasks = runningTasks;
  }

  /** Spark makes no stage of a barrier job until there are enough slots, so it has no id yet. */
  public static Stage unsubmitted(int job, int profile, int slotsNeeded) {
    return new Stage(-1 - job, job, profile, slotsNeeded, 0);
  }

  public boolean isSubmitted() {
    return id >= 0;
  }
}
