package io.gpuguard.driver.policy;

import static java.util.stream.Collectors.toList;

import io.gpuguard.config.Settings;
import io.gpuguard.driver.policy.KnownGpus.KnownGpu;
import io.gpuguard.driver.policy.Setback.Try;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.BiPredicate;

/** Should it try elsewhere? */
final class Elsewhere {
  private static final int TRIES_ON_ONE_GPU = 2;

  /** Spark gives a partition few plain failures, and a fault in company says little. */
  private static final Comparator<List<Try>> WORST_FIRST =
      Comparator.<List<Try>>comparingLong(
              tries -> tries.stream().filter(one -> !one.strikes).count())
          .thenComparingLong(tries -> tries.stream().filter(one -> one.alone).count())
          .thenComparingInt(List::size)
          .reversed();

  private Elsewhere() {}

  /**
   * The GPUs to pause: for each partition that has failed twice on one, as many of those that it
   * has tried as leave it room to run.
   */
  static Set<KnownGpu> toPause(
      Outcomes table, Settings settings, BiPredicate<Partition, Set<KnownGpu>> hasRoom, long now) {
    Set<KnownGpu> paused = new HashSet<>();
    List<List<Try>> waiting = table.awaitingRetry().sorted(WORST_FIRST).collect(toList());
    for (List<Try> tries : waiting) {
      List<List<Try>> byGpu = inVainByGpu(table, tries);
      Try last = tries.get(tries.size() - 1);
      // The other GPUs may be busy for hours. Two failures don't justify waiting that long.
      long longest =
          tries.size() > TRIES_ON_ONE_GPU ? settings.quarantineTimeout : settings.waitForGpu;
      if (now - last.setback.at < longest
          && byGpu.stream().anyMatch(on -> on.size() >= TRIES_ON_ONE_GPU)) {
        for (List<Try> on : byGpu) {
          KnownGpu gpu = on.get(0).setback.gpu;
          if (paused.add(gpu) && !hasRoom.test(last.partition, paused)) {
            paused.remove(gpu);
          }
        }
      }
    }
    return paused;
  }

  /** A plain failure says nothing against a GPU on which other work has succeeded since. */
  private static List<List<Try>> inVainByGpu(Outcomes table, List<Try> tries) {
    Map<KnownGpu, List<Try>> byGpu = new LinkedHashMap<>();
    for (Try one : tries) {
      KnownGpu gpu = one.setback.gpu;
      if (gpu != null
          && (one.fault != null || table.application.on(gpu) == one.setback.successesBefore)) {
        byGpu.computeIfAbsent(gpu, key -> new ArrayList<>()).add(one);
      }
    }
    return byGpu.values().stream().sorted(WORST_FIRST).collect(toList());
  }
}
