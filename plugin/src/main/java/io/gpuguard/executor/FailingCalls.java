package io.gpuguard.executor;

import io.gpuguard.cudf.Cudf;
import io.gpuguard.device.Watchdog;
import io.gpuguard.shim.DriverLog;
import io.gpuguard.shim.DriverLog.Answer;
import io.gpuguard.shim.DriverLog.State;
import io.gpuguard.shim.Shim;
import io.gpuguard.support.Threads;
import io.gpuguard.task.Failure;
import org.jspecify.annotations.Nullable;

/**
 * Sets the {@link Verdict} while a CUDA call that has failed with a sticky code is still under way,
 * and keeps that call from returning. The task that made it then has no wrong result to send
 * anywhere.
 */
final class FailingCalls implements DriverLog.Listener {
  /**
   * A call that has logged "Sticky error detected" and no code for this long has got away. Its
   * thread is suspended meanwhile, so this can be far longer than the same wait for a child
   * process, which runs on.
   */
  private static final long SECOND_LINE_MILLIS = 250;

  private final ThisExecutor executor;

  private final Shim shim;
  private final Watchdog watchdog;

  /** True if the CUDA driver was not yet loaded when the shim asked to be told of CUDA's start. */
  private volatile boolean hearsOfTheStart;

  private volatile boolean aCallGotAway;

  FailingCalls(ThisExecutor executor, Shim shim, Watchdog watchdog) {
    this.executor = executor;

    this.shim = shim;
    this.watchdog = watchdog;
  }

  void listen() {

    shim.driverLog.listen(this, executor.settings.halts);
    watchdog.beforeEachProbe(
        () -> {
          shim.driverLog.registerIfLoaded();
          hearsOfTheStart = executor.children.isInjected();
        });
    watchdog.wake();
  }

  void stop() {
    shim.driverLog.stopListening();
  }

  /**
   * Whether every call that has failed with a sticky code so far has been held. It may wait a
   * moment.
   */
  boolean heldEveryFailingCall() {
    long deadline = Threads.now() + SECOND_LINE_MILLIS;
    State state = shim.driverLog.state();
    for (; state == State.NO_CODE && !aCallGotAway; state = shim.driverLog.state()) {
      if (Threads.now() >= deadline) {
        aCallGotAway = true;
      }
      Threads.pause(1);
    }
    return executor.settings.halts
        && !aCallGotAway
        && !watchdog.foundAFaultThatWasNotLogged()
        && (state == State.COMPLETE || (state == State.UNTRIED && hearsOfTheStart));
  }

  boolean driverHasNoLog() {
    return shim.driverLog.state() == State.MISSING;
  }

  @Override
  public Answer callFailed(@Nullable Thread thread, int code, @Nullable String function) {
    executor.verdict.reachInCall(code, function);
    boolean holds = executor.isHalting();
    try {
      return decide(thread, code, holds);
    } catch (OutOfMemoryError fullHeap) {
      executor.stopper.stopEveryTask();
      return holds ? Answer.HOLD : Answer.RETURN;
    }
  }

  private Answer decide(@Nullable Thread thread, int code, boolean holds) {
    if (thread != null && Threads.isOurs(thread)) {
      // A drain that serialises a job's objects reads this as a sign that the bytes can't be
      // trusted.
      thread.interrupt();
      return Answer.RETURN;
    }
    StackTraceElement[] stack = thread == null ? new StackTraceElement[0] : thread.getStackTrace();
    // cuDF's CudaFatalException is better evidence, and holding the thread at the throw stops the
    // task just as surely.
    boolean throwsAnyway = stack.length > 0 && Cudf.alwaysThrows(stack[0]);
    if (holds) {
      executor.stopper.metTheFault(thread);
    }
    if (thread != null && !throwsAnyway) {
      executor.verdict.witness(
          new Failure(
              new FailedCudaCall(executor.verdict::describeCall, stack),
              executor.tasks.of(thread),
              thread));
    }
    if (!holds || throwsAnyway) {
      return holds ? Answer.HOLD_AT_THROW : Answer.RETURN;
    } else if (code != 0) {
      // The probe's own failing call would now wait for the driver's lock for ever.
      watchdog.abandon();
      return Answer.HOLD;
    } else if (thread != null) {
      // The call goes on to log its code. If it logs none, its thread still never gets back to
      // Java.
      shim.suspend(thread);
    }
    return Answer.RETURN;
  }

  @Override
  public void exceptionThrown(Throwable thrown) {
    executor.stopper.held(Thread.currentThread());
    executor.verdict.witness(new Failure(thrown, executor.tasks.of(Thread.currentThread())));
  }

  @Override
  public void otherLineLogged() {
    watchdog.wake();
  }
}
