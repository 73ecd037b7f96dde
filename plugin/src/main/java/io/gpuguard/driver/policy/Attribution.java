package io.gpuguard.driver.policy;

import io.gpuguard.driver.policy.Jobs.Job;
import io.gpuguard.driver.policy.KnownGpus.KnownGpu;
import io.gpuguard.incident.Incident;
import java.util.List;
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
    /** Nothing could start on the GPU, and there is a sign of why that is short of evidence. */
    DOUBTED_GPU,
    /** Tasks whose failure Spark counts itself, so that only their GPU comes under suspicion. */
    CHARGED_TASKS,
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

  /** The same for all the executors that died of one fault. */
  String faultId() {
    return sameFaultAs != null ? sameFaultAs : incident.id;
  }
}
