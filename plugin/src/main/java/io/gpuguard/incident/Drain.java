package io.gpuguard.incident;

import com.fasterxml.jackson.annotation.JsonCreator;
import com.fasterxml.jackson.annotation.JsonValue;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import org.apache.commons.lang3.EnumUtils;
import org.jspecify.annotations.Nullable;

/** What a halted executor handed on to its peers. docs/incidents.md describes each field. */
public final class Drain extends Stored {
  private static final long serialVersionUID = 1;

  /** How it ended, or why it never began. */
  public enum Outcome {
    UNDER_WAY("under way"),
    COMPLETE("complete"),
    TIMED_OUT("cut short by spark.gpuGuard.drain.timeout"),
    REFUSED("cut short, because no peer would take more"),
    EXECUTOR_LOST("cut short by the executor's end"),
    NOTHING_TO_HAND_ON("not needed: there is nothing to hand on"),
    SHUFFLE_SERVICE("not needed: the shuffle service keeps the files"),
    NO_PEER("skipped: there is no peer"),
    CANNOT_MIGRATE("skipped: this shuffle manager or this Spark can't migrate blocks"),
    UNVERIFIED("skipped: not every result on this executor was verified by a probe"),
    /** A value from a later release. */
    UNKNOWN("of unknown outcome");

    private final String phrase;

    Outcome(String phrase) {
      this.phrase = phrase;
    }

    @JsonCreator
    static Outcome parse(String name) {
      return EnumUtils.getEnumIgnoreCase(Outcome.class, name, UNKNOWN);
    }

    @JsonValue
    @Override
    public String toString() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  /** What the driver tells an executor to do. */
  public static final class Order {
    /** Pairs of a shuffle's id and a map task's. */
    public final long[] mapOutputs;

    public final List<String> peers;

    public Order(long[] mapOutputs, List<String> peers) {
      this.mapOutputs = mapOutputs;
      this.peers = peers;
    }

    /** An executor's RPC layer can read only the JDK's types. */
    public Object asAnswer() {
      return new Object[] {mapOutputs, peers.toArray(new String[0])};
    }

    public static @Nullable Order fromAnswer(@Nullable Object answer) {
      if (!(answer instanceof Object[])) {
        return null;
      }
      Object[] parts = (Object[]) answer;
      return new Order((long[]) parts[0], Arrays.asList((String[]) parts[1]));
    }
  }

  /** An executor's last message. The driver counts the map outputs for itself. */
  public static final class Report implements Serializable {
    private static final long serialVersionUID = 1;

    public final String executorId;
    public final Outcome outcome;
    public final int cachedBlocksSaved;
    public final long bytes;

    public Report(String executorId, Outcome outcome, int cachedBlocksSaved, long bytes) {
      this.executorId = executorId;
      this.outcome = outcome;
      this.cachedBlocksSaved = cachedBlocksSaved;
      this.bytes = bytes;
    }
  }

  public Outcome outcome = Outcome.UNKNOWN;
  public int mapOutputs;
  public int mapOutputsSaved;
  public int cachedBlocks;
  public int cachedBlocksSaved;
  public long bytes;
  public long millis;
  public List<Long> tasksNotStopped = new ArrayList<>();

  public static Drain of(Outcome outcome) {
    Drain drain = new Drain();
    drain.outcome = outcome;
    return drain;
  }

  /** A copy, with how it ended. */
  public Drain ended(Report report, int outputsSaved, long took) {
    Drain copy = copy(this, Drain.class);
    copy.outcome = report.outcome;
    copy.mapOutputsSaved = outputsSaved;
    copy.cachedBlocksSaved = report.cachedBlocksSaved;
    copy.bytes = report.bytes;
    copy.millis = took;
    return copy;
  }

  public String summary() {
    String state = "The drain is " + outcome.phrase + ".";
    if (outcome == Outcome.UNDER_WAY || mapOutputs + cachedBlocks == 0) {
      return state;
    }
    return String.format(
        Locale.ROOT,
        "%s It saved %d of %d map outputs and %d of %d cached blocks: %,d bytes in %,d ms.",
        state,
        mapOutputsSaved,
        mapOutputs,
        cachedBlocksSaved,
        cachedBlocks,
        bytes,
        millis);
  }
}
