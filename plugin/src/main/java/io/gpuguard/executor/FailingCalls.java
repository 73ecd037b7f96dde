package io.gpuguard.executor;

import io.gpuguard.config.Settings;
import io.gpuguard.cudf.Cudf;
import io.gpuguard.device.CudaCode;
import io.gpuguard.device.Watchdog;
import io.gpuguard.shim.DriverLog;
import io.gpuguard.shim.DriverLog.Answer;
import io.gpuguard.shim.DriverLog.State;
import io.gpuguard.support.Threads;
import org.jspecify.annotations.Nullable;

/**
 * Sets the {@link Verdict} from inside a CUDA call that has failed with a sticky code, and keeps
 * that call from returning. The task that made the call then has no wrong result to send anywhere.
 */
final class FailingCalls implements DriverLog.Listener {
  private final Settings settings;
  private final Verdict verdict;
  private final Gate gate;
  private final RunningTasks tasks;
  private volatile @Nullable DriverLog log;
  private volatile Runnable wakeProbe = () -> {};

  /** True if the CUDA driver was not yet loaded when the shim asked to be told of CUDA's start. */
  private volatile boolean hearsOfTheStart;

  FailingCalls(Settings settings, Verdict verdict, Gate gate, RunningTasks tasks) {
    this.settings = settings;
    this.verdict = verdict;
    this.gate = gate;
    this.tasks = tasks;
  }

  /**
   * @param injected whether the CUDA driver will call the shim as it starts
   */
  void listen(DriverLog driverLog, Watchdog watchdog, boolean injected) {
    if (!settings.usesDriverLog) {
      return;
    }
    wakeProbe = watchdog::wake;
    driverLog.listen(
        this,
        CudaCode.numbers(CudaCode::isCertainlySticky),
        new int[] {CudaCode.UNKNOWN.number},
        settings.halts);
    log = driverLog;
    watchdog.beforeEachProbe(
        () -> {
          driverLog.registerIfLoaded();
          hearsOfTheStart = injected;
        });
    watchdog.wake();
  }

  void stop() {
    DriverLog listening = log;
    if (listening != null) {
      listening.stopListening();
    }
  }

  /** Whether every call that has failed with a sticky code so far has been held. */
  boolean heldEveryFailingCall() {
    DriverLog listening = log;
    State state = listening == null ? State.MISSING : listening.state();
    return settings.halts
        && (state == State.COMPLETE || (state == State.UNTRIED && hearsOfTheStart));
  }

  /** Null unless the log is wanted and this CUDA driver has none that works. */
  @Nullable String whyMissing() {
    DriverLog listening = log;
    return listening != null && listening.state() == State.MISSING ? PythonWorkers.NO_LOG : null;
  }

  @Override
  public Answer callFailed(int code, @Nullable String function) {
    Answer answer = Answer.HOLD;
    Failure failure = null;
    RunningTask task = tasks.current();
    try {
      StackTraceElement[] stack = FailedCudaCall.callersStack();
      if (stack.length > 0 && Cudf.alwaysThrows(stack[0])) {
        // cuDF's CudaFatalException is better evidence, and holding the thread at the throw stops
        // the task just as surely.
        answer = Answer.HOLD_AT_THROW;
      } else {
        failure =
            new Failure(new FailedCudaCall(function + " failed with code " + code, stack), task);
      }
    } catch (OutOfMemoryError noRoomForAStack) {
      // The heap is full, and the verdict can be set without allocating.
    }
    verdict.reachInCall(code, function, failure);
    if (!gate.isClosed()) {
      return Answer.RETURN;
    } else if (Threads.isOurs(Thread.currentThread())) {
      // A drain that serialises a job's objects reads this as a sign that the bytes can't be
      // trusted.
      Thread.currentThread().interrupt();
      return Answer.RETURN;
    }
    tasks.currentCannotFinish();
    if (answer == Answer.HOLD) {
      tasks.currentFinished();
    }
    return answer;
  }

  @Override
  public void exceptionThrown(Throwable thrown) {
    try {
      verdict.witness(new Failure(thrown, tasks.current()));
    } finally {
      tasks.currentFinished();
    }
  }

  @Override
  public void nativeCallFailed(int code, String function) {
    verdict.reachInCall(code, function, null);
  }

  @Override
  public void otherLineLogged() {
    wakeProbe.run();
  }
}
