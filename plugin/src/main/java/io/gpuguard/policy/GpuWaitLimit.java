package io.gpuguard.policy;

import static java.util.stream.Collectors.joining;

import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Ends the wait of a job that has lacked only paused or quarantined GPUs for quarantine.waitForGpu.
 */
final class GpuWaitLimit {

  /** Spark hides a stage for a moment between its attempts. */
  private static final long UNSEEN_MILLIS = 60_000;

  private static final class Wait {
    long millis;
    long lastSeen;
    boolean starving;
  }

  private final Map<Integer, Wait> waits = new HashMap<>();
  private final Application app;
  private final GpuRulings onGpus;
  private final JobRulings onJobs;

  GpuWaitLimit(Application app, GpuRulings onGpus, JobRulings onJobs) {
    this.app = app;
    this.onGpus = onGpus;
    this.onJobs = onJobs;
  }

  void enforce(List<Stage> stages, long now) {
    timeWaits(stages, now);
    stages.forEach(stage -> endWaitIfOverdue(stage, now));
  }

  /**
   * For a stage that has waited too long for GPUs, ends the quarantines that may be ended, or else
   * fails its jobs.
   */
  private void endWaitIfOverdue(Stage stage, long now) {
    Wait wait = waits.get(stage.id);
    long limit = app.settings.waitForGpu;
    if (wait == null || !wait.starving || wait.millis < limit) {
      return;
    }
    String waited = " within spark.gpuGuard.quarantine.waitForGpu (" + limit + " ms)";
    List<String> back = onGpus.giveBack(now);
    String reason =
        "spark-gpu-guard found no usable GPU, or too few,"
            + waited
            + ". Quarantined:"
            + app.executors.gpusInUse().stream()
                .filter(KnownGpu::isQuarantined)
                .map(gpu -> "\n  " + gpu.describeQuarantine())
                .distinct()
                .collect(joining());
    if (!back.isEmpty()) {
      app.actions.warn(
          "No other GPU came for job "
              + stage.job
              + waited
              + ", so spark-gpu-guard is using these again:\n  "
              + String.join("\n  ", back));
      waits.clear();
    } else if (!app.awaitingAnExecutor(Long.MIN_VALUE).allMatch(KnownGpu::isQuarantined)) {
      // The job is in the cluster manager's queue, and that wait is not the plugin's to end.
      return;
    } else if (stage.isSubmitted()) {
      app.jobs.using(stage.id).forEach(job -> onJobs.cancelJob(job, reason, now));
    } else {
      app.actions.refuseJob(stage.job, reason);
    }
  }

  /**
   * Only a running task resets a stage's waiting time. Otherwise a GPU that fails again after each
   * quarantine could keep the stage waiting for ever.
   */
  private void timeWaits(List<Stage> stages, long now) {
    for (Stage stage : stages) {
      Wait wait = waits.computeIfAbsent(stage.id, id -> new Wait());
      boolean starving = stage.runningTasks == 0 && app.lacksOnlyHeld(stage);
      wait.millis =
          stage.runningTasks > 0
              ? 0
              : wait.millis + (starving && wait.starving ? now - wait.lastSeen : 0);
      wait.starving = starving;
      wait.lastSeen = now;
    }
    waits.values().removeIf(wait -> now - wait.lastSeen > UNSEEN_MILLIS);
  }
}
