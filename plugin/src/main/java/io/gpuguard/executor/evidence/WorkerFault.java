package io.gpuguard.executor.evidence;

import io.gpuguard.incident.Incident;
import org.jspecify.annotations.Nullable;

/** A Python worker's word that its context is dead. The fields are its JSON, not yet redacted. */
public final class WorkerFault {
  public long pid;
  public @Nullable Long taskId;
  public int code;

  /** It has no context, and the code is why CUDA could not start. */
  public boolean neverStarted;

  /** As CUDA gives it, with no {@code GPU-} before it. */
  public @Nullable String uuid;

  public @Nullable String name;
  public @Nullable String pciBusId;
  public Incident.@Nullable Thrown exception;
}
