package io.gpuguard.protocol;

import io.gpuguard.incident.Drain;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.storage.BlockManagerId;

/** What the driver tells a halted executor to hand on, and to whom. */
public final class DrainOrder implements Serializable {
  private static final long serialVersionUID = 1;

  public final List<BlockManagerId> peers = new ArrayList<>();

  /** The ids of map tasks, by shuffle, in the order to send them. */
  public final Map<Integer, List<Long>> mapOutputs = new LinkedHashMap<>();

  /** How long one output of each shuffle took to make, where it can simply be made again. */
  public final Map<Integer, Long> shuffleMillis = new HashMap<>();

  /** The same for one block of each cached RDD. */
  public final Map<Integer, Long> rddMillis = new HashMap<>();

  /** The executor's tasks can run again elsewhere, but for those that went on working. */
  public static final class TasksStopped implements Question<Heard> {
    private static final long serialVersionUID = 1;

    public final String executorId;
    public final List<Long> notStopped;

    public TasksStopped(String executorId, List<Long> notStopped) {
      this.executorId = executorId;
      this.notStopped = notStopped;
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

  /** The executor's last message. The driver counts the map outputs for itself. */
  public static final class End implements Question<Heard> {
    private static final long serialVersionUID = 1;

    public final String executorId;
    public final Drain.Outcome outcome;
    public final int cachedBlocksSaved;
    public final long bytes;

    public End(String executorId, Drain.Outcome outcome, int cachedBlocksSaved, long bytes) {
      this.executorId = executorId;
      this.outcome = outcome;
      this.cachedBlocksSaved = cachedBlocksSaved;
      this.bytes = bytes;
    }
  }
}
