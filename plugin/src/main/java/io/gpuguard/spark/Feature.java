package io.gpuguard.spark;

/** Something that the plugin does through Spark's private API, which a fork may have changed. */
public enum Feature {
  COMMIT_CHECK("the check before a commit", "CheckedEndpoint$CommitRequests"),
  CACHE_CHECK("the check before a block is cached", "CheckedEndpoint$BlockReports"),
  BARRIER_CHECK("the check before a barrier", "CheckedEndpoint$BarrierRequests"),
  UNCHARGED_RETRIES(
      "sparing a halted executor's tasks",
      "ExecutorControl$Removals",
      "TaskAttempt",
      "SchedulerInternals"),
  STOPPING("stopping a halted executor's tasks", "JdbcWrites", "TaskInternals"),
  DRAIN(
      "the drain",
      "BlockMigration",
      "CheckedEndpoint$BlockReports",
      "MapOutputs",
      "SchedulerInternals",
      "TaskAttempt",
      "ExecutorControl$Removals"),
  MAP_OUTPUTS("handing map outputs on in a drain", "BlockMigration", "MapOutputs"),
  MOVED_OUTPUTS("fetching map outputs that a drain has moved", "FollowingFetches"),
  BARRIER_RETRY(
      "running a barrier job again",
      "BarrierJob",
      "JobAction",
      "CancelRequests",
      "SchedulerTap",
      "SchedulerThread",
      "TaskAttempt",
      "SchedulerInternals"),
  BARRIER_WAITS(
      "failing a barrier job that waits for a quarantined GPU", "UnacceptedJobs", "SchedulerTap"),
  STALLS("the stall watch", "TaskInternals"),
  PARKING("parking", "ExecutorControl$Removals"),
  PAUSING("pausing an executor", "ExecutorControl$Pauses"),
  EXCLUSIONS("trying a partition on another GPU", "PartitionExclusions", "SchedulerInternals"),
  SUBSTITUTES("substitutes", "Substitutes"),
  WAITS("timing waits for a GPU", "SchedulerInternals"),
  LIMITS("adjusting Spark's limits", "LimitInternals"),
  EVENTS("listener events", "ListenerBus$Internals"),
  PYTHON("watching Python", "ExecutorHome"),
  IDLE_WORKERS("keeping dead Python workers from tasks", "IdleWorkers"),
  UNSTARTED_TASKS("naming the stage of a task that fails before it starts"),
  HOST_NAMES("naming hosts as Spark does", "ExecutorHome"),
  NODE_NAMES("naming Kubernetes nodes", "NodeNameStep"),
  INPUT_FILES("naming input files", "InputFiles");

  public final String phrase;

  /**
   * The classes in this package that the feature uses. They are given by name, so that one which
   * can't be loaded does not break the other features.
   */
  final String adapters;

  Feature(String phrase, String... adapters) {
    this.phrase = phrase;
    this.adapters = String.join(" ", adapters);
  }

  /** Whether it relies on what Spark's private fields mean, which no check at start can show. */
  boolean needsATestedSpark() {
    return this == MAP_OUTPUTS
        || this == BARRIER_RETRY
        || this == BARRIER_WAITS
        || this == SUBSTITUTES
        || this == EXCLUSIONS;
  }
}
