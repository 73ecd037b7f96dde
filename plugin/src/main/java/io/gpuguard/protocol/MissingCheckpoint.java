package io.gpuguard.protocol;

import io.gpuguard.record.Incident;
import java.io.Serializable;
import org.jspecify.annotations.Nullable;

/**
 * A task has failed for want of a local checkpoint's block, which a halt may have moved or lost.
 */
public final class MissingCheckpoint implements Question<MissingCheckpoint.Answer> {
  private static final long serialVersionUID = 1;

  /** What the driver knows of the block. */
  public static final class Answer implements Serializable {
    private static final long serialVersionUID = 1;

    /** A drain is uploading the block, so the task should wait and ask again. */
    public boolean moving;

    /** For the job's error, if a halt lost the block. */
    public @Nullable String whyLost;
  }

  public final String executorId;
  public final Incident.Task task;
  public final String block;

  public MissingCheckpoint(String executorId, Incident.Task task, String block) {
    this.executorId = executorId;
    this.task = task;
    this.block = block;
  }
}
