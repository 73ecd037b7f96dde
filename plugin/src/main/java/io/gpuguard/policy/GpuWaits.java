package io.gpuguard.policy;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Predicate;

/**
 * Times how long each stage has been unable to start only because GPUs are paused or quarantined.
 */
final class GpuWaits {
  /** Spark hides a stage for a moment between its attempts. */
  private static final long UNSEEN_MILLIS = 60_000;

  private static final class Wait {
    long millis;
    long lastSeen;
    boolean starving;
  }

  private final Map<Integer, Wait> waits = new HashMap<>();

  /**
   * Only a running task resets a stage's waiting time. Otherwise a GPU that fails again after each
   * quarantine could keep the stage waiting for ever.
   */
  void note(List<Stage> stages, Predicate<Stage> starves, long now) {
    for (Stage stage : stages) {
      Wait wait = waits.computeIfAbsent(stage.id, id -> new Wait());
      boolean starving = stage.runningTasks == 0 && starves.test(stage);
      wait.millis =
          stage.runningTasks > 0
              ? 0
              : wait.millis + (starving && wait.starving ? now - wait.lastSeen : 0);
      wait.starving = starving;
      wait.lastSeen = now;
    }
    waits.values().removeIf(wait -> now - wait.lastSeen > UNSEEN_MILLIS);
  }

  boolean hasLasted(Stage stage, long millis) {
    Wait wait = waits.get(stage.id);
    return wait != null && wait.starving && wait.millis >= millis;
  }

  void restart() {
    waits.clear();
  }
}
