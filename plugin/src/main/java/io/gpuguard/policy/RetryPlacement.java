package io.gpuguard.policy;

import static java.util.stream.Collectors.toList;

import io.gpuguard.policy.GpuFailure.Attempt;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Decides which GPUs a partition should avoid after it has failed twice on one. */
final class RetryPlacement {
  /** Half of Spark's four attempts, which leaves the other half for another GPU. */
  private static final int TRIES_ON_ONE_GPU = 2;

  /**
   * Plain failures rank first, because Spark allows few. Faults beside other tasks rank last,
   * because any task may have caused them.
   */
  private static final Comparator<List<Attempt>> WORST_FIRST =
      Comparator.<List<Attempt>>comparingLong(
              attempts -> attempts.stream().filter(one -> !one.strikes).count())
          .thenComparingLong(attempts -> attempts.stream().filter(one -> one.alone).count())
          .thenComparingInt(List::size)
          .reversed();

  private RetryPlacement() {}

  /**
   * Returns the GPUs on which a waiting partition has failed, or as many of them as still leave it
   * somewhere to run while the paused GPUs take no tasks.
   */
  static Set<KnownGpu> toAvoid(
      Application app, Partition partition, Set<KnownGpu> paused, long now) {
    Set<KnownGpu> avoided = new HashSet<>();
    List<Attempt> attempts = app.table.attemptsOf(partition);
    List<List<Attempt>> byGpu = failuresByGpu(app.table, attempts);
    // The other GPUs may be busy for hours. Two failures don't justify waiting that long.
    long longest =
        attempts.size() > TRIES_ON_ONE_GPU
            ? app.settings.quarantineTimeout
            : app.settings.waitForGpu;
    if (now - attempts.get(attempts.size() - 1).failure.at < longest
        && byGpu.stream().anyMatch(on -> on.size() >= TRIES_ON_ONE_GPU)) {
      for (List<Attempt> on : byGpu) {
        KnownGpu gpu = on.get(0).failure.gpu;
        Set<KnownGpu> without = new HashSet<>(paused);
        without.addAll(avoided);
        without.add(gpu);
        if (app.canRun(partition, without, now)) {
          avoided.add(gpu);
        }
      }
    }
    return avoided;
  }

  /** A plain failure says nothing against a GPU on which other work has succeeded since. */
  private static List<List<Attempt>> failuresByGpu(Outcomes table, List<Attempt> attempts) {
    Map<KnownGpu, List<Attempt>> byGpu = new LinkedHashMap<>();
    for (Attempt one : attempts) {
      KnownGpu gpu = one.failure.gpu;
      if (gpu != null
          && (one.fault != null
              || table.application.successes.on(gpu) == one.failure.successesBefore)) {
        byGpu.computeIfAbsent(gpu, key -> new ArrayList<>()).add(one);
      }
    }
    return byGpu.values().stream().sorted(WORST_FIRST).collect(toList());
  }
}
