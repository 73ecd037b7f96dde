package io.gpuguard.policy;

/** A stage that has tasks running or waiting to run, as the scheduler sees it now. */
public final class Stage {
  public static final int UNKNOWN_RANKS = Integer.MAX_VALUE;

  public final int id;

  /** The first job that needed it. */
  public final int job;

  /** The resource profile that its tasks ask for. */
  final int profile;

  final boolean barrier;

  /** How many tasks must start together. */
  final int slotsNeeded;

  final int runningTasks;

  public Stage(int id, int job, int profile, boolean barrier, int slotsNeeded, int runningTasks) {
    this.barrier = barrier;
    this.id = id;
    this.job = job;
    this.profile = profile;
    this.slotsNeeded = slotsNeeded;
    this.runningTasks = runningTasks;
  }

  /**
   * Spark makes no stage of a barrier job until it has enough slots. The ranks may be {@link
   * #UNKNOWN_RANKS}.
   */
  public static Stage unsubmitted(int job, int ranks) {
    return new Stage(-1 - job, job, 0, true, ranks, 0);
  }

  public boolean isSubmitted() {
    return id >= 0;
  }
}
