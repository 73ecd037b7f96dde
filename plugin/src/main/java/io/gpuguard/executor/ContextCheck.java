package io.gpuguard.executor;

import io.gpuguard.child.Children;
import io.gpuguard.device.Watchdog;
import io.gpuguard.record.Detection;
import io.gpuguard.support.Threads;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BooleanSupplier;
import java.util.function.IntConsumer;
import org.jspecify.annotations.Nullable;

/**
 * Decides from a task's failure and from the probe whether the CUDA context is dead, and sets the
 * {@link Verdict} if it is.
 */
final class ContextCheck {
  private static final long RECENT_MILLIS = 1000;

  private final Verdict verdict;
  private final @Nullable Watchdog watchdog;
  private final Children children;
  private final IntConsumer resultIsBad;
  private final boolean holds;
  private final BooleanSupplier heldEveryFailingCall;
  private volatile long lastWaitAt = -RECENT_MILLIS;

  /** Whether the probe has met a sticky code and is still confirming it. */
  private final BooleanSupplier inDoubt;

  /**
   * @param heldEveryFailingCall whether every call that failed with a sticky code has been held
   */
  ContextCheck(
      Verdict verdict,
      @Nullable Watchdog watchdog,
      Children children,
      BooleanSupplier heldEveryFailingCall,
      boolean holds) {
    this.children = children;
    this.holds = holds;
    this.heldEveryFailingCall = heldEveryFailingCall;
    inDoubt = () -> holds && watchdog != null && watchdog.stickyCode() != 0 && !verdict.isReached();
    this.verdict = verdict;
    this.watchdog = watchdog;
    resultIsBad = code -> verdict.reach(Detection.RESULT_CHECK, code, null);
  }

  /**
   * Call before something that was computed here is used elsewhere. If the probe is blocked this
   * waits, unless the CUDA driver's error log shows that no call has failed or the caller gives up.
   */
  void ofResult(BooleanSupplier givesUp) {
    if (watchdog != null && !verdict.isReached()) {
      watchdog.check(resultIsBad, () -> mustWait() && !givesUp.getAsBoolean());
    }
    children.beforeResult(() -> !verdict.isReached() && !givesUp.getAsBoolean());
  }

  private boolean mustWait() {
    boolean waits =
        holds
            && !verdict.isReached()
            && (inDoubt.getAsBoolean() || !heldEveryFailingCall.getAsBoolean());
    lastWaitAt = waits ? Threads.now() : lastWaitAt;
    return waits;
  }

  boolean resultsWait() {
    return Threads.now() - lastWaitAt < RECENT_MILLIS;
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

  boolean findsAWorkingContext() {
    AtomicBoolean dead = new AtomicBoolean();
    return watchdog != null
        && watchdog.check(code -> dead.set(true))
        && !dead.get()
        && watchdog.devices() != 0;
  }
}
