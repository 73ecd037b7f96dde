package io.gpuguard.driver.policy;

import io.gpuguard.driver.policy.Executors.Executor;
import io.gpuguard.driver.policy.KnownGpus.KnownGpu;
import java.util.LinkedHashSet;
import java.util.Set;
import java.util.stream.Collectors;

/** Parks the executors on withheld GPUs, and has them replaced when their GPU comes back. */
final class ParkedExecutors {
  private final Executors executors;
  private final Quarantines quarantines;
  private final Scheduler scheduler;
  private final Actions actions;
  private final Set<String> parked = new LinkedHashSet<>();

  ParkedExecutors(
      Executors executors, Quarantines quarantines, Scheduler scheduler, Actions actions) {
    this.executors = executors;
    this.quarantines = quarantines;
    this.scheduler = scheduler;
    this.actions = actions;
  }

  void updateAll() {
    executors.all().forEach(this::update);
    parked.removeIf(id -> executors.get(id) == null);
  }

  /** Returns whether its GPU is withheld. */
  boolean update(Executor executor) {
    KnownGpu gpu = quarantines.withheldOf(executor);
    if (gpu != null) {
      if (parked.add(executor.id)) {
        actions.park(executor.id, "spark-gpu-guard withholds " + quarantines.describe(gpu));
      }
      return true;
    }
    // Spark has no way to unpark an executor. One that was parked in mid-task finishes first.
    if (parked.contains(executor.id) && !scheduler.isAtWork(executor.id)) {
      executors.left(executor.id);
      actions.release(executor.id);
    }
    return false;
  }

  Set<String> ids() {
    return parked.stream().filter(id -> executors.get(id) != null).collect(Collectors.toSet());
  }
}
