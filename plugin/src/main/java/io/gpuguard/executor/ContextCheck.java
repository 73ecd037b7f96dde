package io.gpuguard.executor;

import io.gpuguard.detect.Watchdog;
import io.gpuguard.executor.evidence.Failure;
import io.gpuguard.executor.evidence.Verdict;
import io.gpuguard.incident.Detection;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.IntConsumer;
import org.jspecify.annotations.Nullable;

/** Turns what a task has met, and what the probe then finds, into the verdict. */
final class ContextCheck {
  private final Verdict verdict;
  private final @Nullable Watchdog watchdog;
  private final IntConsumer resultIsBad;

  ContextCheck(Verdict verdict, @Nullable Watchdog watchdog) {
    this.verdict = verdict;
    this.watchdog = watchdog;
    resultIsBad = code -> verdict.reach(Detection.RESULT_CHECK, code, null);
  }

  /** Before something that was computed here is used elsewhere. */
  void ofResult() {
    if (watchdog != null && !verdict.isReached()) {
      watchdog.check(resultIsBad);
    }
  }

  void ofFailure(Failure failure) {
    if (failure.provesContextDead()) {
      verdict.reach(Detection.EXCEPTION, failure.code, failure);
    } else if (watchdog != null && !verdict.isReached()) {
      watchdog.check(code -> verdict.reach(Detection.PROBE, code, failure));
    }
    if (verdict.isReached()) {
      verdict.witness(failure);
    }
  }

  void endOfStreak(Failure failure) {
    verdict.reach(Detection.ERROR_STREAK, failure.code, failure);
  }

  boolean seesAContext() {
    return watchdog != null && watchdog.seesAContext();
  }

  /** Whether the probe answers, and finds no dead context. */
  boolean findsAlive() {
    AtomicBoolean dead = new AtomicBoolean();
    return watchdog != null && watchdog.check(code -> dead.set(true)) && !dead.get();
  }
}
