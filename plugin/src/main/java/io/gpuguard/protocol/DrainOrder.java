package io.gpuguard.protocol;

import io.gpuguard.record.Drain;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.storage.BlockManagerId;
import org.jspecify.annotations.Nullable;

/** What the driver tells a halted executor to upload, and to which peers. */
public final class DrainOrder implements Serializable {
  private static final long serialVersionUID = 1;

  public final List<BlockManagerId> peers = new ArrayList<>();

  /** The ids of map tasks, by shuffle, in the order to send them. */
  public final Map<Integer, List<Long>> mapOutputs = new LinkedHashMap<>();

  /** Blocks of local checkpoints. Spark can't compute them again, so they go first. */
  public final List<String> checkpointBlocks = new ArrayList<>();

  /** Tasks in their job's last stage, whose rows may already have reached an outside system. */
  public final List<Long> mayFinish = new ArrayList<>();

  /**
   * Tells the driver that the executor's tasks can run again elsewhere, except those listed. The
   * answer says whether the executor should stay.
   */
  public static final class Progress implements Question<Boolean> {
    private static final long serialVersionUID = 1;

    public final String executorId;
    public final List<Long> notStopped;

    /** False when the executor is about to exit, whatever the answer. */
    public final boolean canStay;

    public Progress(String executorId, List<Long> notStopped, boolean canStay) {
      this.executorId = executorId;
      this.notStopped = notStopped;

      this.canStay = canStay;
    }
  }

  /** A peer has received a map output. */
  public static final class Arrival implements Question<Arrival.Sender> {
    private static final long serialVersionUID = 1;

    /** Who sent it. */
    public enum Sender {
      A_DRAIN,
      SPARKS_DECOMMISSIONING
    }

    public final int shuffle;
    public final long map;
    public final BlockManagerId peer;

    public Arrival(int shuffle, long map, BlockManagerId peer) {
      this.shuffle = shuffle;
      this.map = map;
      this.peer = peer;
    }
  }

  /** The uploads are over. The driver counts the map outputs for itself. */
  public static final class End implements Question<Acknowledgement> {
    private static final long serialVersionUID = 1;

    public final String executorId;
    public final Drain.Outcome outcome;
    public final List<String> blocksSaved = new ArrayList<>();
    public int blocks;
    public long bytes;

    /**
     * Where the executor's files are. Executors on its host read them from there, even after its
     * exit.
     */
    public String @Nullable [] localDirs;

    public End(String executorId, Drain.Outcome outcome) {
      this.executorId = executorId;
      this.outcome = outcome;
    }
  }
}
