package io.gpuguard.policy;

import static java.util.stream.Collectors.toList;

import io.gpuguard.record.Health;
import io.gpuguard.record.Incident;
import io.gpuguard.record.RootCauses;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A row of {@link Outcomes}: one fault or one plain task failure on a GPU, and the task attempts
 * that it ended.
 */
final class GpuFailure {
  /** One task attempt that the failure ended. */
  static final class Attempt {
    final GpuFailure failure;
    final Partition partition;
    final Outcomes.Counts tally;
    Incident.Task task;

    /** Null for a plain failure. */
    RootCauses.@Nullable Brief fault;

    /** Spark doesn't count this failure, so the breaker must. */
    boolean strikes;

    /**
     * A Python worker's fault. Spark counts it too, but only the breaker can tell the job's owner
     * why.
     */
    boolean endedAWorker;

    /** Under map_batches the attempt went on, so its work has no reason to move to another GPU. */
    boolean wentOn;

    boolean alone;

    boolean succeeded;
    boolean succeededElsewhere;

    Attempt(GpuFailure failure, Partition partition, Outcomes.Counts tally, Incident.Task task) {
      this.failure = failure;
      this.partition = partition;
      this.tally = tally;
      this.task = task;
    }
  }

  /** The id of the first incident about this fault, or null for a plain failure. */
  final @Nullable String id;

  final @Nullable KnownGpu gpu;
  final long at;

  /** How many tasks had succeeded on the GPU by then. */
  final long successesBefore;

  /** How many of those tasks had succeeded since the GPU's previous failure. */
  long successesSinceLast;

  final List<Attempt> attempts = new ArrayList<>();
  boolean lostAnExecutor;

  /** A GPU or another partition has taken the blame. */
  boolean isExplained;

  /** False if the tasks that failed did not use the GPU that Spark had assigned to them. */
  boolean touchedTheGpu;

  @Nullable String reason;
  @Nullable Health health;

  GpuFailure(@Nullable String id, @Nullable KnownGpu gpu, long at, long successesBefore) {
    this.id = id;
    this.gpu = gpu;
    this.at = at;
    this.successesBefore = successesBefore;
  }

  /**
   * Whether every partition that this failure ended has since succeeded, so that the job's code
   * can't be the whole cause.
   */
  boolean hasPassed() {
    return attempts.stream().allMatch(one -> one.succeeded);
  }

  /** For an attempt that went on, other partitions of its stage stand in. */
  boolean hasPassedElsewhere() {
    return hasPassed()
        && attempts.stream()
            .anyMatch(
                one ->
                    one.succeededElsewhere || (one.wentOn && one.tally.successes.beside(gpu) > 0));
  }

  /** In the attempts' order, so that the same table always gives the same ruling. */
  List<Outcomes.Counts> tallies() {
    return attempts.stream().map(one -> one.tally).distinct().collect(toList());
  }
}
