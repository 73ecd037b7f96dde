package io.gpuguard.executor;

import io.gpuguard.detect.Watchdog;
import io.gpuguard.executor.evidence.Failure;
import io.gpuguard.executor.evidence.UnverifiedTasks;
import io.gpuguard.executor.evidence.Verdict;
import io.gpuguard.incident.Detection;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BooleanSupplier;
import java.util.function.IntConsumer;
import org.apache.spark.TaskContext;
import org.jspecify.annotations.Nullable;

/** Turns what a task has met, and what the probe then finds, into the verdict. */
public final class ContextCheck {
  private final Verdict verdict;
  private final @Nullable Watchdog watchdog;
  private final IntConsumer resultIsBad;
  private final UnverifiedTasks unverified;

  /** Nothing leaves on the strength of a time-out while a sticky code is being confirmed. */
  private final BooleanSupplier inDoubt;

  public ContextCheck(
      Verdict verdict, @Nullable Watchdog watchdog, UnverifiedTasks unverified, boolean holds) {
    this.unverified = unverified;
    inDoubt = () -> holds && watchdog != null && watchdog.stickyCode() != 0 && !verdict.isReached();
    this.verdict = verdict;
    this.watchdog = watchdog;
    resultIsBad = code -> verdict.reach(Detection.RESULT_CHECK, code, null);
  }

  /** Before something that was computed here is used elsewhere. */
  void ofResult(@Nullable TaskContext task, BooleanSupplier insists) {
    if (watchdog != null && !verdict.isReached()) {
      long probe = watchdog.nextProbe();
      boolean answered =
          watchdog.check(
              resultIsBad,
              () -> inDoubt.getAsBoolean() || (insists.getAsBoolean() && !verdict.isReached()));
      if (!answered && !verdict.isReached()) {
        unverified.add(task, probe);
      }
    }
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
}
