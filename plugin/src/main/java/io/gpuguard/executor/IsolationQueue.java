package io.gpuguard.executor;

import io.gpuguard.config.Settings;
import io.gpuguard.protocol.Suspect;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Decides when each task on this executor may start, so that suspects run alone. It has no thread
 * and no clock, and its caller keeps it to one thread at a time.
 */
final class IsolationQueue {
  /**
   * A suspect starts this long after it arrived and after the last task ended. By then that task's
   * kernels have faulted if they will, and a likelier suspect has had time to arrive.
   */
  static final long QUIET_MILLIS = 1000;

  /**
   * The suspect's next fault can fail its job, so no other task may be running that could be the
   * cause.
   */
  private static final int STRIKES_TO_WAIT_FOR_ALL_TASKS = Settings.STRIKES_TO_SUSPECT + 1;

  /** One task's place, from its arrival to its end. */
  static final class Turn {
    private final int strikes;
    private final long window;
    private final long arrivedAt;
    private long windowEnd = Long.MAX_VALUE;

    private Turn(Suspect suspect, long arrivedAt) {
      this.strikes = suspect.strikes;
      this.window = suspect.window;
      this.arrivedAt = arrivedAt;
    }

    private boolean isSuspect() {
      return strikes > 0;
    }
  }

  private final long maxWait;

  /** The most strikes first, then the shortest window, so that most get a turn within the limit. */
  private final List<Turn> waitingSuspects = new ArrayList<>();

  private final List<Turn> running = new ArrayList<>();
  private @Nullable Turn isolated;
  private long lastEnd;

  IsolationQueue(long maxWait) {
    this.maxWait = maxWait;
  }

  Turn arrive(Suspect suspect, long now) {
    Turn turn = new Turn(suspect, now);
    if (turn.isSuspect()) {
      waitingSuspects.add(turn);
      waitingSuspects.sort(
          Comparator.comparingInt((Turn waiting) -> -waiting.strikes)
              .thenComparingLong(waiting -> waiting.window));
    }
    return turn;
  }

  /** Starts the task if it may start now. */
  boolean tryStart(Turn turn, long now) {
    if (turn.isSuspect() ? canBeAlone(turn, now) : !isReserved(now)) {
      isolated = turn.isSuspect() ? turn : null;
    } else if (now - turn.arrivedAt >= maxWait) {
      // The suspect is no longer alone, so making more tasks wait would prove nothing.
      isolated = null;
    } else {
      return false;
    }
    start(turn, now);
    return true;
  }

  /** Starts a task that must not be made to wait. */
  void start(Turn turn, long now) {
    if (turn.isSuspect()) {
      waitingSuspects.remove(turn);
      turn.windowEnd = now + turn.window;
    }
    running.add(turn);
  }

  void end(Turn turn, long now) {
    running.remove(turn);
    isolated = turn.equals(isolated) ? null : isolated;
    lastEnd = now;
  }

  private boolean isReserved(long now) {
    return !waitingSuspects.isEmpty() || (isolated != null && now <= isolated.windowEnd);
  }

  private boolean canBeAlone(Turn suspect, long now) {
    return suspect.equals(waitingSuspects.get(0))
        && now - Math.max(suspect.arrivedAt, lastEnd) >= QUIET_MILLIS
        && (suspect.strikes >= STRIKES_TO_WAIT_FOR_ALL_TASKS
            ? running.isEmpty()
            : running.stream().allMatch(other -> now > other.windowEnd));
  }
}
