package io.gpuguard.policy;

import io.gpuguard.config.Settings;
import io.gpuguard.record.Incident;
import io.gpuguard.record.JobError;
import io.gpuguard.record.RootCauses;
import java.util.BitSet;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;

/**
 * Fails a job after repeated halts without progress. A job has only so many partitions to finish
 * for the first time, and may start over only so often between one and the next, so every job ends.
 */
final class NoProgressLimit {
  /**
   * Times the breaker's limit. The breaker must act first where it can, and several faulting
   * partitions may have to take turns at running alone.
   */
  private static final int FACTOR = 4;

  private final Map<Integer, BitSet> finished = new HashMap<>();

  private final Map<String, RootCauses.Brief> incidents = new LinkedHashMap<>();
  private long lastCounted = Long.MIN_VALUE;

  void succeeded(Partition partition) {
    BitSet done = finished.computeIfAbsent(partition.stage, stage -> new BitSet());
    if (!done.get(partition.index)) {
      done.set(partition.index);
      incidents.clear();
    }
  }

  /**
   * Counts an incident only if the work that it ended began after the last counted one, so that a
   * wave of halts counts once.
   */
  void count(Incident incident, long workBegan, long now) {
    if (workBegan > lastCounted) {
      incidents.put(incident.id, new RootCauses.Brief(incident));
      lastCounted = now;
    }
  }

  /** Stops counting these incidents, because another job has been failed for them. */
  void withdraw(Set<String> incidentIds) {
    incidents.keySet().removeAll(incidentIds);
  }

  Set<String> incidentIds() {
    return new HashSet<>(incidents.keySet());
  }

  boolean isSpent(Settings settings) {
    return incidents.size() >= (long) FACTOR * settings.maxIncidentsPerPartition;
  }

  /** A plugin that fails to start in the same way each time will not do better in later rounds. */
  boolean hasOnlyIdenticalFailedStarts() {
    return incidents.size() >= FACTOR
        && incidents.values().stream().allMatch(one -> one.failedStart)
        && incidents.values().stream().map(one -> one.key).distinct().count() == 1;
  }

  String explain(Incident last) {
    return JobError.of(
        "spark-gpu-guard stopped it: GPU incidents undid its work "
            + incidents.size()
            + " times in a row. "
            + (hasOnlyIdenticalFailedStarts()
                ? "Each time, executors failed to start with the same error."
                : "That is "
                    + FACTOR
                    + " times spark.gpuGuard.maxIncidentsPerPartition. No partition is proven to be the cause."),
        incidents.values(),
        last,
        null);
  }
}
