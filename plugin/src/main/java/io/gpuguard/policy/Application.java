package io.gpuguard.policy;

import static java.util.stream.Collectors.toSet;

import io.gpuguard.config.Settings;
import io.gpuguard.policy.Executors.Executor;
import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.record.Quarantine;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Stream;

/**
 * All that the policy knows of the application, which the rulings share. It works out whether the
 * application has enough GPUs left if some are paused or quarantined.
 */
final class Application {
  /** An executor that is being replaced leaves its GPU without one for a while. */
  private static final long RECENT_MILLIS = 2 * ExecutorStatus.INTERVAL_MILLIS;

  final Settings settings;
  final Scheduler scheduler;
  final Actions actions;
  final Outcomes table = new Outcomes();
  final Jobs jobs = new Jobs();
  final Executors executors = new Executors();
  final KnownGpus gpus;

  Application(Settings settings, Scheduler scheduler, Actions actions) {
    this.settings = settings;
    this.scheduler = scheduler;
    this.actions = actions;
    gpus = new KnownGpus(settings.hostsArePods);
  }

  /** Whether the partition could run, now or once a replacement has come, without those GPUs. */
  boolean canRun(Partition partition, Set<KnownGpu> without, long now) {
    if (!settings.quarantines) {
      return false;
    }
    // A GPU whose executors keep dying before their first task is no alternative for the partition.
    Set<KnownGpu> noUse = table.gpusThatFailToStart();
    noUse.addAll(without);
    Predicate<KnownGpu> free = gpu -> !noUse.contains(gpu) && !gpu.isQuarantined();
    Stage stage = jobs.stage(partition.stage);
    long needed = executorsNeeded(stage);
    long working =
        suiting(stage)
            .filter(e -> e.state != ExecutorState.PARKED)
            .filter(e -> !e.gpus.isEmpty() && e.gpus.stream().allMatch(free))
            .limit(needed)
            .count();
    return working >= needed
        || working + awaitingAnExecutor(now - RECENT_MILLIS).filter(free).count() >= needed;
  }

  /**
   * Whether the stage has too few slots, and would have enough with the paused and parked
   * executors.
   */
  boolean lacksOnlyHeld(Stage stage) {
    return scheduler.slots(stage.profile) < stage.slotsNeeded
        && suiting(stage).anyMatch(e -> e.state != ExecutorState.WORKING)
        && (stage.slotsNeeded == Stage.UNKNOWN_RANKS
            || scheduler.slots(stage.profile) == 0
            || suiting(stage).count() >= executorsNeeded(stage));
  }

  /** The executors of one profile are alike. */
  private long executorsNeeded(Stage stage) {
    if (stage.slotsNeeded == 1) {
      return 1;
    }
    long working = suiting(stage).filter(e -> e.state == ExecutorState.WORKING).count();
    long each = Math.max(1, scheduler.slots(stage.profile) / Math.max(1, working));
    return (stage.slotsNeeded + each - 1) / each;
  }

  private Stream<Executor> suiting(Stage stage) {
    return executors.all().filter(e -> scheduler.suits(e.id, stage.profile));
  }

  Stream<KnownGpu> awaitingAnExecutor(long seenSince) {
    Set<KnownGpu> inUse =
        executors.all().flatMap(executor -> executor.everHad.stream()).collect(toSet());
    return gpus.all()
        .filter(g -> g.lastSeen >= seenSince && !inUse.contains(g) && gpus.isDistinct(g));
  }

  /**
   * Returns as many of these GPUs as may be quarantined by comparison. That is at most half of the
   * application's GPUs, so the last one is never taken.
   */
  List<KnownGpu> affordable(List<KnownGpu> wanted, long now) {
    if (wanted.isEmpty()) {
      return wanted;
    }
    // An executor is parked whole, with all the GPUs that it has.
    Map<KnownGpu, List<KnownGpu>> together = new HashMap<>();
    awaitingAnExecutor(now - RECENT_MILLIS).forEach(gpu -> together.put(gpu, Arrays.asList(gpu)));
    executors.all().forEach(e -> e.gpus.forEach(gpu -> together.put(gpu, e.gpus)));
    Set<KnownGpu> taken = new HashSet<>();
    Set<KnownGpu> lost = new HashSet<>();
    together.forEach(
        (gpu, all) -> {
          Quarantine record = gpu.quarantine();
          if (record != null) {
            (record.onSuspicion ? taken : lost).addAll(all);
          }
        });
    List<KnownGpu> affordable = new ArrayList<>();
    for (KnownGpu gpu : wanted) {
      List<KnownGpu> more = new ArrayList<>(together.getOrDefault(gpu, Arrays.asList(gpu)));
      more.removeIf(taken::contains);
      if (2 * (taken.size() + more.size()) <= together.size() - lost.size()) {
        taken.addAll(more);
        affordable.add(gpu);
      }
    }
    return affordable;
  }
}
