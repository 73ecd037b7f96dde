package io.gpuguard.driver.policy;

import io.gpuguard.config.Settings;
import io.gpuguard.driver.policy.Attribution.Target;
import io.gpuguard.driver.policy.Executors.Executor;
import io.gpuguard.driver.policy.Jobs.Job;
import io.gpuguard.driver.policy.KnownGpus.KnownGpu;
import io.gpuguard.incident.Blame;
import io.gpuguard.incident.Detection;
import io.gpuguard.incident.Incident;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** Decides whom each incident counts against, and does nothing about it. */
final class Attributions {
  private final SharedFaults sharedFaults = new SharedFaults();
  private final Settings settings;
  private final Jobs jobs;
  private final Cancellations cancellations;
  private final Executors executors;
  private final KnownGpus gpus;
  private final Quarantines quarantines;

  Attributions(
      Settings settings,
      Jobs jobs,
      Cancellations cancellations,
      Executors executors,
      KnownGpus gpus,
      Quarantines quarantines) {
    this.settings = settings;
    this.jobs = jobs;
    this.cancellations = cancellations;
    this.executors = executors;
    this.gpus = gpus;
    this.quarantines = quarantines;
  }

  Attribution of(Incident incident, List<Stage> stages, long now) {
    KnownGpu gpu = gpus.accused(incident.host, incident.gpu, quarantines::isConvicted, now);
    Executor executor = executors.get(incident.executorId);
    String sameFaultAs =
        gpu == null || incident.executorLivesOn()
            ? null
            : sharedFaults.note(incident.id, gpu, executor == null ? now : executor.joinedAt, now);
    KnownGpu accused = settings.quarantines ? gpu : null;
    return new Attribution(
        incident,
        targetOf(incident, accused),
        accused,
        jobsInvolvedIn(incident, stages),
        sameFaultAs);
  }

  /** The first that applies. */
  private Target targetOf(Incident incident, @Nullable KnownGpu gpu) {
    if (!settings.halts) {
      return Target.NOT_COUNTED;
    } else if (gpu != null && (convicts(incident) || quarantines.isConvicted(gpu))) {
      return Target.GPU;
    } else if (stagesIn(incident).stream().anyMatch(this::isOver)) {
      return Target.LEFTOVER_TASK;
    } else if (incident.blame.bystander) {
      return Target.NEIGHBOUR;
    } else if (incident.detectedBy == Detection.NO_CONTEXT) {
      return Target.DOUBTED_GPU;
    } else if (incident.detectedBy == Detection.FAILED_START) {
      return incident.cudaCode == null ? Target.NOBODY : Target.UNUSED_GPU;
    } else if (!incident.halted && !incident.tasks.isEmpty()) {
      return Target.CHARGED_TASKS;
    } else if (incident.failedBeforeStart()) {
      return Target.UNSTARTED_TASK;
    } else if (!incident.tasks.isEmpty()) {
      return Target.PARTITIONS;
    }
    return incident.ranTasks || incident.detectedBy == Detection.PROBE
        ? Target.NOBODY
        : Target.UNUSED_GPU;
  }

  /** A job's own environment or libraries can keep CUDA from starting, on every GPU alike. */
  static boolean convicts(Incident incident) {
    return incident.detectedBy == Detection.NO_CONTEXT
        ? incident.blame.target == Blame.Target.HARDWARE
        : incident.blame.convictsGpu();
  }

  private boolean isOver(int stage) {
    return jobs.hasEnded(stage) || cancellations.covers(stage);
  }

  /** The stage of the task that failed before it began, or else those of the running tasks. */
  private static Set<Integer> stagesIn(Incident incident) {
    return incident.unstartedStage != null
        ? Collections.singleton(incident.unstartedStage)
        : incident.tasks.stream().map(task -> task.stage).collect(Collectors.toSet());
  }

  /** The jobs that the backstop may count an incident against. */
  private List<Job> jobsInvolvedIn(Incident incident, List<Stage> stages) {
    Set<Integer> present = stagesIn(incident);
    Set<Integer> sent = executors.stagesSent(incident.executorId);
    if (!incident.halted && incident.ranTasks) {
      // Spark counts these failures itself.
      return Collections.emptyList();
    } else if (!present.isEmpty()) {
      return jobs.usingAny(present);
    } else if (!sent.isEmpty()) {
      // An idle executor may have died of any task that it ever ran.
      return sent.size() == 1 ? jobs.usingAny(sent) : Collections.emptyList();
    }
    // It was never used, which matters only to jobs for which no executor is at work.
    Set<Integer> served =
        stages.stream()
            .filter(s -> s.runningTasks > 0)
            .map(s -> s.profile)
            .collect(Collectors.toSet());
    return jobs.usingNone(
        stages.stream()
            .filter(s -> served.contains(s.profile))
            .map(s -> s.id)
            .collect(Collectors.toSet()));
  }

  void expire(long now) {
    sharedFaults.expire(now);
  }
}
