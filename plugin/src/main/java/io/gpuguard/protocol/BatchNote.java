package io.gpuguard.protocol;

import org.jspecify.annotations.Nullable;

/** What map_batches has to tell the job's owner that is no incident. */
public final class BatchNote implements Question<Acknowledgement> {
  private static final long serialVersionUID = 1;

  /** The same for each attempt and each action that has the same to tell. */
  public String id = "";

  public int stage;

  /** How many the task has set aside so far. */
  public int badRows;

  public @Nullable String warning;
}
