package io.gpuguard.driver.policy;

import static java.util.stream.Collectors.toList;

import io.gpuguard.config.Settings;
import io.gpuguard.driver.policy.GpuFailure.Attempt;
import io.gpuguard.driver.policy.KnownGpus.KnownGpu;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;

/** Decides which GPUs a partition should avoid after it has failed twice on one. */
final class Elsewhere {
  /** Half of Spark's four attempts, which leaves the other half for another GPU. */
  private static final int TRIES_ON_ONE_GPU = 2;

  /**
   * Plain failures rank first, because Spark allows few. Faults beside other tasks rank last,
   * because any task may have caused them.
   */
  private static final Comparator<List<Attempt>> WORST_FIRST =
      Comparator.<List<Attempt>>comparingLong(
              tries -> tries.stream().filter(one -> !one.strikes).count())
          .thenComparingLong(tries -> tries.stream().filter(one -> one.alone).count())
          .thenComparingInt(List::size)
          .reversed();

  private Elsewhere() {}

  /** Of the GPUs that a waiting partition has tried, as many as leave it room to run. */
  static Set<KnownGpu> toAvoid(
      Outcomes table,
      List<Attempt> tries,
      Settings settings,
      Predicate<Set<KnownGpu>> hasRoomWithout,
      long now) {
    Set<KnownGpu> avoided = new HashSet<>();
    List<List<Attempt>> byGpu = inVainByGpu(table, tries);
    // The other GPUs may be busy for hours. Two failures don't justify waiting that long.
    long longest =
        tries.size() > TRIES_ON_ONE_GPU ? settings.quarantineTimeout : settings.waitForGpu;
    if (now - tries.get(tries.size() - 1).failure.at < longest
        && byGpu.stream().anyMatch(on -> on.size() >= TRIES_ON_ONE_GPU)) {
      for (List<Attempt> on : byGpu) {
        KnownGpu gpu = on.get(0).failure.gpu;
        if (avoided.add(gpu) && !hasRoomWithout.test(avoided)) {
          avoided.remove(gpu);
        }
      }
    }
    return avoided;
  }

  /** A plain failure says nothing against a GPU on which other work has succeeded since. */
  private static List<List<Attempt>> inVainByGpu(Outcomes table, List<Attempt> tries) {
    Map<KnownGpu, List<Attempt>> byGpu = new LinkedHashMap<>();
    for (Attempt one : tries) {
      KnownGpu gpu = one.failure.gpu;
      if (gpu != null
          && (one.fault != null || table.application.on(gpu) == one.failure.successesBefore)) {
        byGpu.computeIfAbsent(gpu, key -> new ArrayList<>()).add(one);
      }
    }
    return byGpu.values().stream().sorted(WORST_FIRST).collect(toList());
  }
}
