package io.gpuguard.driver.policy;

import static java.util.stream.Collectors.toSet;

import io.gpuguard.driver.policy.KnownGpus.KnownGpu;
import io.gpuguard.incident.Health;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Roots;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** A row of the table: one fault or one failure on a GPU, and the tries that it ended. */
final class GpuFailure {
  /** One task attempt that the failure ended. */
  static final class Attempt {
    final GpuFailure failure;
    final Partition partition;
    final Outcomes.Tally tally;
    final Incident.Task task;

    /** Null for a plain failure. */
    Roots.@Nullable Brief fault;

    /** Spark doesn't count this failure, so the breaker must. */
    boolean strikes;

    /**
     * A Python worker's fault. Spark counts it too, but only the breaker can tell the job's owner
     * why.
     */
    boolean endedAWorker;

    boolean alone;

    boolean succeeded;
    boolean succeededElsewhere;

    Attempt(GpuFailure failure, Partition partition, Outcomes.Tally tally, Incident.Task task) {
      this.failure = failure;
      this.partition = partition;
      this.tally = tally;
      this.task = task;
    }
  }

  /** That of its first incident, and null for plain failures. */
  final @Nullable String id;

  final @Nullable KnownGpu gpu;
  final long at;

  /** How many tasks had succeeded on the GPU by then. */
  final long successesBefore;

  /** And how many of those since its failure before this one. */
  long successesSinceLast;

  final List<Attempt> tries = new ArrayList<>();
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

  /** Whether all that it ended has since succeeded, so that the code can't be the whole cause. */
  boolean hasPassed() {
    return tries.stream().allMatch(one -> one.succeeded);
  }

  boolean hasPassedElsewhere() {
    return hasPassed() && tries.stream().anyMatch(one -> one.succeededElsewhere);
  }

  Set<Outcomes.Tally> tallies() {
    return tries.stream().map(one -> one.tally).collect(toSet());
  }
}
