package io.gpuguard.driver.policy;

import io.gpuguard.config.Settings;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Roots;
import io.gpuguard.incident.Summary;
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
final class Backstop {
  /**
   * The breaker must come first where it can, and a few guilty partitions may have to take turns at
   * running alone.
   */
  private static final int FACTOR = 4;

  private final Map<Integer, BitSet> finished = new HashMap<>();

  private final Map<String, Roots.Brief> incidents = new LinkedHashMap<>();
  private long lastCounted = Long.MIN_VALUE;

  void succeeded(Partition partition) {
    BitSet done = finished.computeIfAbsent(partition.stage, stage -> new BitSet());
    if (!done.get(partition.index)) {
      done.set(partition.index);
      incidents.clear();
    }
  }

  /** Counts only what ended work begun since the last count, so that a wave of halts is one. */
  void count(Incident incident, long workBegan, long now) {
    if (workBegan > lastCounted) {
      incidents.put(incident.id, new Roots.Brief(incident));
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
    Roots roots = new Roots();
    incidents.values().forEach(roots::add);
    return "spark-gpu-guard stopped it: GPU incidents undid its work "
        + incidents.size()
        + " times in a row. "
        + (hasOnlyIdenticalFailedStarts()
            ? "Each time, executors failed to start with the same error."
            : "That is "
                + FACTOR
                + " times spark.gpuGuard.maxIncidentsPerPartition. No partition is proven to be the cause.")
        + roots
        + "\nThe last incident: "
        + Summary.of(last);
  }
}
