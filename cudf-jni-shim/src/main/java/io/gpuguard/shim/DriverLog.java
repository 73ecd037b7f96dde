package io.gpuguard.shim;

import org.jspecify.annotations.Nullable;

/** The CUDA driver's error log, which tells of each failing call before that call returns. */
public final class DriverLog {
  /** In the order of {@code enum log_state} in driver_log.h, which explains them. */
  public enum State {
    UNTRIED,
    MISSING,
    PARTIAL,
    COMPLETE
  }

  /** What becomes of a call that has failed with a sticky code. */
  public enum Answer {
    RETURN,
    /** The call never returns. */
    HOLD,
    /** The call returns to its library. The thread is held when that throws a Java exception. */
    HOLD_AT_THROW
  }

  /** None of these may call CUDA. */
  public interface Listener {
    /** Runs on the thread that made the call. The function is null if the heap is full. */
    Answer callFailed(int code, @Nullable String function);

    /** Runs on a thread that got {@link Answer#HOLD_AT_THROW}, just before it is held. */
    void exceptionThrown(Throwable thrown);

    /** A call has failed with a sticky code on a thread that the JVM doesn't know. */
    void nativeCallFailed(int code, String function);

    /** The log has shown something else, which may be harmless. */
    void otherLineLogged();
  }

  private static final State[] STATES = State.values();
  private static volatile @Nullable Listener listener;
  private boolean relaying;

  DriverLog() {}

  /** The callback is registered when CUDA starts, or at {@link #registerIfLoaded}. */
  public synchronized void listen(Listener wanted, int[] sticky, int[] doubtful, boolean holds) {
    listener = wanted;
    configure(sticky, doubtful);
    holdNativeThreads(holds);
    if (!relaying) {
      relaying = true;
      Thread relay = new Thread(this::relayNews, "gpu-guard-driver-log");
      relay.setDaemon(true);
      relay.start();
    }
  }

  public void stopListening() {
    holdNativeThreads(false);
    listener = null;
  }

  public State state() {
    return stateOf(stateNumber());
  }

  /** From the number in a watcher's message. */
  public static State stateOf(int number) {
    return STATES[number];
  }

  private void relayNews() {
    while (true) {
      int code = awaitNews();
      Listener current = listener;
      try {
        if (current != null && code == 0) {
          current.otherLineLogged();
        } else if (current != null) {
          current.nativeCallFailed(code, functionOfNews());
        }
      } catch (OutOfMemoryError e) {
        // Spark's handler would end the executor for it. The probe still finds the fault.
      }
    }
  }

  /** Called from jvm_log.c, as is the next. */
  static int callFailed(int code, @Nullable String function) {
    Listener current = listener;
    return current == null ? 0 : numberOf(current.callFailed(code, function));
  }

  static void exceptionThrown(Throwable thrown) {
    Listener current = listener;
    if (current != null) {
      current.exceptionThrown(thrown);
    }
  }

  private static int numberOf(Answer answer) {
    return answer == Answer.RETURN ? 0 : answer == Answer.HOLD ? 1 : 2;
  }

  /** For a process in which a profiler, and not the shim, is told when CUDA starts. May block. */
  public native void registerIfLoaded();

  private native void configure(int[] sticky, int[] doubtful);

  private native void holdNativeThreads(boolean holds);

  private native int stateNumber();

  private native int awaitNews();

  private native String functionOfNews();
}
