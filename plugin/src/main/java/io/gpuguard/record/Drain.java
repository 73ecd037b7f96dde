package io.gpuguard.record;

import com.fasterxml.jackson.annotation.JsonCreator;
import com.fasterxml.jackson.annotation.JsonValue;
import java.util.List;
import java.util.Locale;
import org.apache.commons.lang3.EnumUtils;
import org.jspecify.annotations.Nullable;

/** How long a halted executor stayed, and for what. docs/reference.md describes each field. */
public final class Drain extends Stored {
  private static final long serialVersionUID = 1;

  /** How it ended, or why it never began. */
  public enum Outcome {
    UNDER_WAY("under way"),
    COMPLETE("complete"),
    TIMED_OUT("cut short by spark.gpuGuard.drain.timeout"),
    /** Only in the records of earlier releases. */
    QUICKER_TO_REDO("cut short, because making the rest again is quicker"),
    REFUSED("cut short, because no peer would take more"),
    EXECUTOR_LOST("cut short by the executor's end"),
    NOTHING_TO_HAND_ON("not needed: there is nothing to hand on"),
    SHUFFLE_SERVICE("not needed: the shuffle service keeps the files"),
    NO_PEER("skipped: there is no peer"),
    CANNOT_MIGRATE("skipped: this shuffle manager or this Spark can't migrate blocks"),
    UNVERIFIED("skipped: not every result on this executor was verified by a probe"),
    CANNOT_STOP_TASKS("skipped: the JVM can't suspend threads, as under a debugger"),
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

  public Outcome outcome = Outcome.UNKNOWN;
  public int mapOutputs;
  public int mapOutputsSaved;
  public int cachedBlocks;
  public int cachedBlocksSaved;
  public @Nullable Integer checkpointBlocksLost;
  public long bytes;

  /** How long the uploads took. */
  public long millis;

  /** Null, like the next three, until the executor has gone. And if it didn't stay at all. */
  public @Nullable Long stayedMillis;

  public @Nullable Integer tasksAwaited;
  public @Nullable Integer tasksFinished;

  /** The jobs of the tasks that were awaited and did not finish. */
  public @Nullable List<Integer> jobsOfStoppedTasks;

  public @Nullable Boolean tasksTimedOut;

  /** Only in the records of earlier releases. */
  public @Nullable List<Long> tasksNotStopped;

  public static Drain of(Outcome outcome) {
    Drain drain = new Drain();
    drain.outcome = outcome;
    return drain;
  }

  /** Returns a copy in which to record how the drain ended. */
  public Drain copy() {
    return copy(this, Drain.class);
  }

  public String summary() {
    String state =
        "The drain's upload is "
            + outcome.phrase
            + "."
            + (checkpointBlocksLost == null
                ? ""
                : " It could NOT save "
                    + Text.count(checkpointBlocksLost, "block")
                    + " of local checkpoints.");
    if (outcome != Outcome.UNDER_WAY && mapOutputs + cachedBlocks > 0) {
      state +=
          String.format(
              Locale.ROOT,
              " It saved %d of %d map outputs and %d of %d cached blocks: %,d bytes in %,d ms.",
              mapOutputsSaved,
              mapOutputs,
              cachedBlocksSaved,
              cachedBlocks,
              bytes,
              millis);
    }
    return stayedMillis == null
        ? state
        : state
            + String.format(Locale.ROOT, " The executor stayed for %,d ms.", stayedMillis)
            + tasks();
  }

  private String tasks() {
    if (tasksAwaited == null || tasksAwaited == 0) {
      return "";
    }
    return " It waited for "
        + Text.count(tasksAwaited, "last-stage task")
        + ", of which "
        + tasksFinished
        + " finished"
        + (tasksTimedOut == null ? "." : " within spark.gpuGuard.drain.timeout.")
        + (jobsOfStoppedTasks == null || jobsOfStoppedTasks.isEmpty()
            ? ""
            : " " + Summary.sentTwice(jobsOfStoppedTasks));
  }
}
