package io.gpuguard.driver.policy;

import io.gpuguard.driver.policy.Jobs.Job;
import io.gpuguard.driver.policy.KnownGpus.KnownGpu;
import io.gpuguard.incident.Roots;
import io.gpuguard.incident.Summary;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;

/** Ends a job that incidents would keep running for ever, though no partition can be blamed. */
final class Backstop {
  private static final int INCIDENTS_FACTOR = 5;
  private static final int ATTEMPTS_FACTOR = 10;

  private static final class Count {
    final Set<String> faults = new HashSet<>();
    final Set<KnownGpu> excused = new HashSet<>();
    final Roots roots = new Roots();
  }

  private final long limit;
  private final Cancellations cancellations;
  private final Map<Job, Count> counts = new HashMap<>();

  Backstop(int maxIncidentsPerPartition, Cancellations cancellations) {
    this.limit = maxIncidentsPerPartition;
    this.cancellations = cancellations;
  }

  /** Each job excuses each bad GPU once, and there are only so many GPUs. */
  boolean excuse(Job job, KnownGpu gpu) {
    return countOf(job).excused.add(gpu);
  }

  void count(Job job, Attribution attribution, long now) {
    Count count = countOf(job);
    if (!count.faults.add(attribution.faultId())) {
      return;
    }
    count.roots.add(new Roots.Brief(attribution.incident));
    if (count.faults.size() >= INCIDENTS_FACTOR * limit) {
      cancellations.cancelJob(
          job,
          "spark-gpu-guard stopped it after "
              + count.faults.size()
              + " GPU incidents with no partition to blame, "
              + INCIDENTS_FACTOR
              + " times spark.gpuGuard.maxIncidentsPerPartition."
              + count.roots
              + "\nThe last incident: "
              + Summary.of(attribution.incident),
          now);
    }
  }

  boolean isLastAttempt(int attempt) {
    return attempt >= ATTEMPTS_FACTOR * limit;
  }

  /**
   * The last resort. Success clears strikes, so a map stage whose output is lost as fast as it is
   * made reaches no other limit. Nor does one whose faults always land on other jobs' tasks.
   */
  void lastAttemptStarted(Job job, Partition partition, int attempt, long now) {
    // With fewer incidents than that, something else has been failing the task.
    if (isLastAttempt(job.incidents())) {
      cancellations.cancelJob(
          job,
          "spark-gpu-guard stopped it: GPU incidents keep undoing its work, and "
              + partition
              + " has been started again "
              + attempt
              + " times, at least "
              + ATTEMPTS_FACTOR
              + " times spark.gpuGuard.maxIncidentsPerPartition. The culprit is unproven."
              + " The last incident was "
              + job.lastIncident()
              + ".",
          now);
    }
  }

  void forget(Job job) {
    counts.remove(job);
  }

  private Count countOf(Job job) {
    return counts.computeIfAbsent(job, key -> new Count());
  }
}
