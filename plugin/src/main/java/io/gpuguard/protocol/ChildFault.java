package io.gpuguard.protocol;

import io.gpuguard.record.Incident;

/** A task's child process has met a fault. The answer says whether an earlier attempt's did too. */
public final class ChildFault implements Question<Boolean> {
  private static final long serialVersionUID = 1;

  public final Incident.Task task;

  public ChildFault(Incident.Task task) {
    this.task = task;
  }
}
