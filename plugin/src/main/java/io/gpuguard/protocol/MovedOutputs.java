package io.gpuguard.protocol;

import java.io.Serializable;
import java.util.HashMap;
import java.util.Map;
import org.apache.spark.storage.BlockManagerId;
import org.jspecify.annotations.Nullable;

/** A task could not reach an executor. It asks whether a drain has moved that executor's blocks. */
public final class MovedOutputs implements Question<MovedOutputs.Answer> {
  private static final long serialVersionUID = 1;

  /** Empty unless that executor was drained. */
  public static final class Answer implements Serializable {
    private static final long serialVersionUID = 1;

    /** Where each block is now, by its name. */
    public final Map<String, BlockManagerId> peers = new HashMap<>();

    public String @Nullable [] localDirs;
  }

  public final String executorId;
  public final String[] blocks;

  public MovedOutputs(String executorId, String... blocks) {
    this.executorId = executorId;
    this.blocks = blocks;
  }
}
