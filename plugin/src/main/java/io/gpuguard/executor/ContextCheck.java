package io.gpuguard.executor;

import io.gpuguard.record.Detection;
import io.gpuguard.support.Threads;
import io.gpuguard.task.Failure;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BooleanSupplier;

/**
 * Decides from a task's failure and from the probe whether the CUDA context is dead, and sets the
 * {@link Verdict} if it is.
 */
final class ContextCheck {
  private static final long RECENT_MILLIS = 1000;

  private final ThisExecutor executor;

  private volatile long lastWaitAt = -RECENT_MILLIS;

  ContextCheck(ThisExecutor executor) {
    this.executor = executor;
  }

  /**
   * Call before something that was computed here is used elsewhere. If the probe is blocked this
   * waits, unless the CUDA driver's error log shows that no call has failed or the caller gives up.
   */
  void ofResult(BooleanSupplier givesUp) {
    if (executor.watchdog != null && !executor.verdict.isReached()) {
      executor.watchdog.check(
          code -> executor.verdict.reach(Detection.RESULT_CHECK, code, null),
          () -> mustWait() && !givesUp.getAsBoolean());
    }
    executor.children.beforeResult(() -> !executor.verdict.isReached() && !givesUp.getAsBoolean());
  }

  /** Whether the probe has met a sticky code and is still confirming it. */
  private boolean inDoubt() {
    return executor.mayYetHalt()
        && executor.watchdog != null
        && executor.watchdog.stickyCode() != 0;
  }

  private boolean mustWait() {
    boolean waits = executor.mayYetHalt() && (inDoubt() || !executor.heldEveryFailingCall());
    lastWaitAt = waits ? Threads.now() : lastWaitAt;
    return waits;
  }

  boolean resultsWait() {
    return Threads.now() - lastWaitAt < RECENT_MILLIS;
  }

  void ofFailure(Failure failure) {
    if (failure.provesContextDead()) {
      executor.verdict.reach(Detection.EXCEPTION, failure.code, failure);
    } else if (executor.watchdog != null && !executor.verdict.isReached()) {
      executor.watchdog.check(
          code -> executor.verdict.reach(Detection.PROBE, code, failure), this::inDoubt);
    }
    if (executor.verdict.isReached()) {
      executor.verdict.witness(failure);
    }
  }

  boolean seesAContext() {
    return executor.watchdog != null && executor.watchdog.seesAContext();
  }

  boolean findsAWorkingContext() {
    AtomicBoolean dead = new AtomicBoolean();
    return executor.watchdog != null
        && executor.watchdog.check(code -> dead.set(true))
        && !dead.get()
        && executor.watchdog.devices() != 0;
  }
}
