package io.gpuguard.executor;

import io.gpuguard.detect.Watchdog;
import io.gpuguard.executor.evidence.Failure;
import io.gpuguard.executor.evidence.Verdict;
import io.gpuguard.incident.Detection;
import io.gpuguard.support.Threads;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BooleanSupplier;
import java.util.function.IntConsumer;
import org.jspecify.annotations.Nullable;

/** Turns what a task has met, and what the probe then finds, into the verdict. */
public final class ContextCheck {
  private static final long RECENT_MILLIS = 1000;

  private final Verdict verdict;
  private final @Nullable Watchdog watchdog;
  private final IntConsumer resultIsBad;
  private final boolean holds;
  private final BooleanSupplier logVouches;
  private volatile long lastWaitAt = -RECENT_MILLIS;

  /** A sticky code is being confirmed. */
  private final BooleanSupplier inDoubt;

  /**
   * @param logVouches whether every call that failed with a sticky code has been held
   */
  public ContextCheck(
      Verdict verdict, @Nullable Watchdog watchdog, BooleanSupplier logVouches, boolean holds) {
    this.holds = holds;
    this.logVouches = logVouches;
    inDoubt = () -> holds && watchdog != null && watchdog.stickyCode() != 0 && !verdict.isReached();
    this.verdict = verdict;
    this.watchdog = watchdog;
    resultIsBad = code -> verdict.reach(Detection.RESULT_CHECK, code, null);
  }

  /**
   * Before something that was computed here is used elsewhere. Behind a blocked probe it waits,
   * unless the driver's log vouches for the result or the caller gives up.
   */
  void ofResult(BooleanSupplier givesUp) {
    if (watchdog != null && !verdict.isReached()) {
      watchdog.check(resultIsBad, () -> mustWait() && !givesUp.getAsBoolean());
    }
  }

  private boolean mustWait() {
    boolean waits =
        holds && !verdict.isReached() && (inDoubt.getAsBoolean() || !logVouches.getAsBoolean());
    lastWaitAt = waits ? Threads.now() : lastWaitAt;
    return waits;
  }

  boolean resultsWait() {
    return Threads.now() - lastWaitAt < RECENT_MILLIS;
  }

  boolean logVouches() {
    return logVouches.getAsBoolean();
  }

  void ofFailure(Failure failure) {
    if (failure.provesContextDead()) {
      verdict.reach(Detection.EXCEPTION, failure.code, failure);
    } else if (watchdog != null && !verdict.isReached()) {
      watchdog.check(code -> verdict.reach(Detection.PROBE, code, failure), inDoubt);
    }
    if (verdict.isReached()) {
      verdict.witness(failure);
    }
  }

  void endOfStreak(Failure failure) {
    verdict.reach(Detection.ERROR_STREAK, failure.code, failure);
  }

  boolean hasVerdict() {
    return verdict.isReached();
  }

  boolean seesAContext() {
    return watchdog != null && watchdog.seesAContext();
  }

  /** Whether the probe answers, and finds no dead context. */
  boolean findsAlive() {
    AtomicBoolean dead = new AtomicBoolean();
    return watchdog != null && watchdog.check(code -> dead.set(true)) && !dead.get();
  }

  boolean findsAWorkingContext() {
    return watchdog != null && findsAlive() && watchdog.devices() != 0;
  }
}
