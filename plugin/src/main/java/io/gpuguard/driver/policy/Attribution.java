package io.gpuguard.driver.policy;

import io.gpuguard.driver.policy.Jobs.Job;
import io.gpuguard.driver.policy.KnownGpus.KnownGpu;
import io.gpuguard.incident.Detection;
import io.gpuguard.incident.Incident;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.function.IntPredicate;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** Whom an incident counts against. */
public final class Attribution {
  enum Target {
    /** Under action=log. */
    NOT_COUNTED,
    /** There is evidence against the GPU. */
    GPU,
    /** A task of a job that is over was running. It may be the cause, and never runs again. */
    LEFTOVER_TASK,
    /** Another process on the GPU. */
    NEIGHBOUR,
    /** A Python worker's task. Spark counts its failure, so only its GPU comes under suspicion. */
    WORKER,
    /** A task that failed before it began, as one does that can't be deserialised. */
    UNSTARTED_TASK,
    PARTITIONS,
    /** The executor died before its first task. */
    UNUSED_GPU,
    NOBODY
  }

  /** The incident on the same GPU that this executor died with. */
  public final @Nullable String sameFaultAs;

  final Incident incident;
  final Target target;

  /** Null if it can't be identified. */
  final @Nullable KnownGpu gpu;

  /** Those that the backstop counts it against, if its target has no limit of its own. */
  final List<Job> jobs;

  Attribution(
      Incident incident,
      Target target,
      @Nullable KnownGpu gpu,
      List<Job> jobs,
      @Nullable String sameFaultAs) {
    this.incident = incident;
    this.target = target;
    this.gpu = gpu;
    this.jobs = jobs;
    this.sameFaultAs = sameFaultAs;
  }

  /** The first that applies. */
  static Target targetOf(Incident incident, boolean gpuIsGuilty, IntPredicate stageIsOver) {
    Incident.Worker worker = incident.pythonWorker;
    if (worker == null ? !incident.halted : !worker.ended) {
      return Target.NOT_COUNTED;
    } else if (gpuIsGuilty) {
      return Target.GPU;
    } else if (stagesIn(incident).stream().anyMatch(stageIsOver::test)) {
      return Target.LEFTOVER_TASK;
    } else if (incident.blame.bystander) {
      return Target.NEIGHBOUR;
    } else if (worker != null) {
      return Target.WORKER;
    } else if (incident.failedBeforeStart()) {
      return Target.UNSTARTED_TASK;
    } else if (!incident.tasks.isEmpty()) {
      return Target.PARTITIONS;
    }
    return incident.ranTasks || incident.detectedBy == Detection.PROBE
        ? Target.NOBODY
        : Target.UNUSED_GPU;
  }

  /** The stage of the task that failed before it began, or else those of the running tasks. */
  static Set<Integer> stagesIn(Incident incident) {
    return incident.unstartedStage != null
        ? Collections.singleton(incident.unstartedStage)
        : incident.tasks.stream().map(task -> task.stage).collect(Collectors.toSet());
  }

  /** The same for all the executors that died of one fault. */
  String faultId() {
    return sameFaultAs != null ? sameFaultAs : incident.id;
  }
}
