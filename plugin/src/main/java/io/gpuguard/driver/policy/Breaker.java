package io.gpuguard.driver.policy;

import io.gpuguard.config.Settings;
import io.gpuguard.driver.policy.KnownGpus.KnownGpu;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Summary;
import io.gpuguard.protocol.Suspect;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Bounds the incidents that a partition may be running in, since Spark no longer counts them. */
final class Breaker {
  private static final int MAX_PARTITIONS = 20_000;
  private static final int MAX_SUSPECTS_NAMED = 10;

  private final long limit;
  private final boolean isolating;
  private final Cancellations cancellations;
  private final Trials trials;
  private final Map<Partition, Strikes> strikes = new LinkedHashMap<>();

  Breaker(Settings settings, Cancellations cancellations, Trials trials) {
    this.limit = settings.maxIncidentsPerPartition;
    this.isolating = settings.isolates;
    this.cancellations = cancellations;
    this.trials = trials;
  }

  /** The incident must have a running task. */
  void strike(Attribution attribution, long now) {
    Incident incident = attribution.incident;
    Set<Partition> running = new LinkedHashSet<>();
    for (Incident.Task task : incident.tasks) {
      Partition partition = new Partition(task.stage, task.partition);
      if (running.add(partition)) {
        strikesOf(partition).add(attribution, task, isolating);
      }
    }
    if (attribution.sameFaultAs != null) {
      noteSharing(attribution.sameFaultAs);
    }
    List<Partition> atLimit =
        running.stream().filter(p -> strikesOf(p).count() >= limit).collect(Collectors.toList());
    Partition culprit =
        isolating ? convicted(atLimit, now) : likeliest(atLimit, incident.tasks.get(0));
    if (culprit != null) {
      cancellations.cancelStage(culprit.stage, explain(culprit, running, incident), now);
      // Its neighbours are cleared of what it has been blamed for.
      Set<String> explained = strikesOf(culprit).faultIds();
      withdraw(others -> others.withdraw(explained));
    }
    while (strikes.size() > MAX_PARTITIONS) {
      strikes.remove(strikes.keySet().iterator().next());
    }
  }

  /** Alone on its executor is not alone, if the fault killed another stage's executor too. */
  private void noteSharing(String faultId) {
    long stages =
        strikes.entrySet().stream()
            .filter(each -> each.getValue().faultIds().contains(faultId))
            .map(each -> each.getKey().stage)
            .distinct()
            .count();
    if (stages > 1) {
      strikes.values().forEach(own -> own.markShared(faultId));
    }
  }

  private @Nullable Partition convicted(List<Partition> atLimit, long now) {
    for (Partition partition : atLimit) {
      Strikes own = strikesOf(partition);
      KnownGpu gpu = own.onlyGpu();
      // Faulting alone on one GPU proves nothing while that GPU may be the cause.
      if (own.faultedInIsolation() && (gpu == null || !trials.tryElsewhere(partition, gpu, now))) {
        return partition;
      }
    }
    return mostSuspect(atLimit.stream().filter(this::atTwiceTheLimit));
  }

  /** Without isolation, neighbours are retried together and tie. */
  private @Nullable Partition likeliest(List<Partition> atLimit, Incident.Task first) {
    if (!first.reporter) {
      return mostSuspect(atLimit.stream());
    }
    Partition reporter = new Partition(first.stage, first.partition);
    // CUDA errors are asynchronous, so the reporter may be innocent. Still, while the errors come
    // from another stage, a long task is more likely their witness than their cause.
    return atLimit.contains(reporter)
        ? reporter
        : mostSuspect(
            atLimit.stream().filter(p -> p.stage == reporter.stage || atTwiceTheLimit(p)));
  }

  private boolean atTwiceTheLimit(Partition partition) {
    return strikesOf(partition).count() >= 2 * limit;
  }

  /** Ties keep the incident's order: latest start first. */
  private @Nullable Partition mostSuspect(Stream<Partition> partitions) {
    return partitions
        .max(
            Comparator.comparing((Partition p) -> strikesOf(p).faultedAlone())
                .thenComparingLong(p -> strikesOf(p).timesReporter()))
        .orElse(null);
  }

  private String explain(Partition culprit, Set<Partition> running, Incident latest) {
    Strikes own = strikesOf(culprit);
    String count =
        " was running in "
            + own.count()
            + " GPU incident(s), and spark.gpuGuard.maxIncidentsPerPartition is "
            + limit
            + "."
            + own.roots();
    String suspects =
        Stream.concat(Stream.of(culprit), running.stream())
            .distinct()
            .filter(p -> strikesOf(p).count() >= limit)
            .limit(MAX_SUSPECTS_NAMED)
            .map(Partition::toString)
            .collect(Collectors.joining("; "));
    boolean proven = isolating ? own.faultedInIsolation() : own.faultedAlone();
    return "spark-gpu-guard stopped "
        + (proven
            ? culprit + ", which faulted alone. It" + count
            : "stage "
                + culprit.stage
                + ". The culprit is unproven: no suspect could be run alone. One of this stage's"
                + " partitions"
                + count
                + "\nSuspects: "
                + suspects)
        + "\nThe last incident: "
        + Summary.of(latest);
  }

  /** Null unless the partition should run alone. */
  @Nullable Suspect suspect(Partition partition) {
    Strikes own = strikes.get(partition);
    return isolating && own != null && own.isSuspect()
        ? new Suspect(own.count(), own.window())
        : null;
  }

  void succeeded(Partition partition) {
    strikes.remove(partition);
  }

  /** A GPU that has been found bad takes the blame for what happened on it. */
  void blame(KnownGpu gpu) {
    withdraw(own -> own.withdraw(gpu));
  }

  void forget(Set<Integer> stages) {
    strikes.keySet().removeIf(partition -> stages.contains(partition.stage));
  }

  private void withdraw(Consumer<Strikes> some) {
    strikes.values().forEach(some);
    strikes.values().removeIf(own -> own.count() == 0);
  }

  private Strikes strikesOf(Partition partition) {
    return strikes.computeIfAbsent(partition, key -> new Strikes());
  }
}
