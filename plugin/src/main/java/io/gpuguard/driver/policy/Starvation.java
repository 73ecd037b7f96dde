package io.gpuguard.driver.policy;

import io.gpuguard.driver.policy.Executors.Executor;
import io.gpuguard.driver.policy.KnownGpus.KnownGpu;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;

/** Times how long each stage has been unable to start for no other reason than withheld GPUs. */
final class Starvation {
  /** Spark hides a barrier job for a moment each time that it counts the slots again. */
  private static final long UNSEEN_MILLIS = 60_000;

  private static final class Wait {
    long millis;
    long lastSeen;
    boolean starving;
  }

  private final long limit;
  private final Scheduler scheduler;
  private final Executors executors;
  private final KnownGpus gpus;
  private final Quarantines quarantines;
  private final Map<Integer, Wait> waits = new HashMap<>();

  Starvation(
      long limit,
      Scheduler scheduler,
      Executors executors,
      KnownGpus gpus,
      Quarantines quarantines) {
    this.limit = limit;
    this.scheduler = scheduler;
    this.executors = executors;
    this.gpus = gpus;
    this.quarantines = quarantines;
  }

  /**
   * Returns the stages that have starved for too long. Only a running task resets a stage's time,
   * or a GPU that is sick again after each quarantine could keep it waiting for ever.
   */
  List<Stage> overdue(List<Stage> stages, long now) {
    boolean noGpuToCome = !quarantines.withheld().isEmpty() && !aGoodGpuAwaitsAnExecutor();
    List<Stage> overdue = new ArrayList<>();
    for (Stage stage : stages) {
      if (stage.runningTasks > 0) {
        waits.remove(stage.id);
        continue;
      }
      Wait wait = waits.computeIfAbsent(stage.id, id -> new Wait());
      boolean starving = noGpuToCome && lacksOnlyParkedExecutors(stage);
      wait.millis += starving && wait.starving ? now - wait.lastSeen : 0;
      wait.starving = starving;
      wait.lastSeen = now;
      if (starving && wait.millis >= limit) {
        overdue.add(stage);
      }
    }
    waits.values().removeIf(wait -> now - wait.lastSeen > UNSEEN_MILLIS);
    return overdue;
  }

  void restart() {
    waits.clear();
  }

  String explain() {
    return "spark-gpu-guard found no usable GPU, or too few, within"
        + " spark.gpuGuard.quarantine.waitForGpu ("
        + limit
        + " ms). Quarantined:"
        + quarantines.withheld().stream()
            .map(gpu -> "\n  " + quarantines.describe(gpu))
            .collect(Collectors.joining());
  }

  /** Then the wait is the cluster manager's queue, which is not the plugin's to end. */
  private boolean aGoodGpuAwaitsAnExecutor() {
    Set<KnownGpu> inUse = executors.gpusInUse();
    return gpus.all()
        .anyMatch(g -> gpus.isDistinct(g) && !quarantines.isWithheld(g) && !inUse.contains(g));
  }

  private boolean lacksOnlyParkedExecutors(Stage stage) {
    long slots = scheduler.slots(stage.profile);
    if (slots >= stage.slotsNeeded) {
      return false;
    }
    long parked = 0;
    long working = 0;
    for (Executor executor : executors.all()) {
      if (scheduler.suits(executor.id, stage.profile)) {
        boolean withheld = quarantines.withheldOf(executor) != null;
        parked += withheld ? 1 : 0;
        working += withheld ? 0 : 1;
      }
    }
    // The executors of one profile are alike, so a parked one would add slots / working.
    return parked > 0 && (slots == 0 || slots * (working + parked) >= stage.slotsNeeded * working);
  }
}
