package io.gpuguard.shim;

import org.jspecify.annotations.Nullable;

/** The CUDA driver's error log, which tells of each failing call before that call returns. */
@SuppressWarnings("EnumOrdinal") // The C has the same enums.
public final class DriverLog {
  /** In the order of {@code enum log_state} in driver_log.h, which explains them. */
  public enum State {
    UNTRIED,
    MISSING,
    PARTIAL,
    COMPLETE,
    NO_CODE
  }

  /** What becomes of a call that has failed with a sticky code. */
  public enum Answer {
    RETURN,
    /** The call never returns. */
    HOLD,
    /** The call returns to its library. The thread is held when that throws a Java exception. */
    HOLD_AT_THROW
  }

  private enum Mode {
    NOT_LISTENING,
    WATCHING,
    HOLDING
  }

  /** None of these may call CUDA. */
  public interface Listener {
    /**
     * The thread that made the call waits for the answer.
     *
     * @param thread null if the JVM doesn't know it
     * @param code 0 for "Sticky error detected", after which the call usually comes again with its
     *     code
     * @param function null if the code is 0, or the heap is full
     */
    Answer callFailed(@Nullable Thread thread, int code, @Nullable String function);

    /** Runs on a thread that got {@link Answer#HOLD_AT_THROW}, just before it is held. */
    void exceptionThrown(Throwable thrown);

    /** The log has shown something else, which may be harmless. */
    void otherLineLogged();
  }

  private static final int NO_CALL = -1;
  // Loaded now, because a fault may come with a full heap.
  private static final State[] STATES = State.values();
  private static final Answer WITHOUT_A_LISTENER = Answer.RETURN;
  private static volatile @Nullable Listener listener;
  private boolean relaying;

  DriverLog() {}

  /** The callback is registered when CUDA starts, or at {@link #registerIfLoaded}. */
  public synchronized void listen(Listener wanted, boolean holds) {
    listener = wanted;
    if (!relaying) {
      relaying = true;
      Thread relay = new Thread(this::relayNews, "gpu-guard-driver-log");
      relay.setDaemon(true);
      relay.start();
    }
    setMode((holds ? Mode.HOLDING : Mode.WATCHING).ordinal());
  }

  public void stopListening() {
    setMode(Mode.NOT_LISTENING.ordinal());
    listener = null;
  }

  public State state() {
    return stateOf(stateNumber());
  }

  /** From the number in a process's record. */
  public static State stateOf(int number) {
    return STATES[number];
  }

  private void relayNews() {
    while (true) {
      int code = awaitNews();
      Listener current = listener;
      if (code != NO_CALL) {
        Answer answer =
            current == null
                ? WITHOUT_A_LISTENER
                : current.callFailed(threadOfCall(), code, function(code));
        answerCall(answer.ordinal());
      } else if (current != null) {
        current.otherLineLogged();
      }
    }
  }

  private @Nullable String function(int code) {
    try {
      return code == 0 ? null : functionOfCall();
    } catch (OutOfMemoryError fullHeap) {
      return null;
    }
  }

  /** Called from jvm_log.c. */
  static void exceptionThrown(Throwable thrown) {
    Listener current = listener;
    if (current != null) {
      current.exceptionThrown(thrown);
    }
  }

  /** For a process in which a profiler, and not the shim, is told when CUDA starts. May block. */
  public native void registerIfLoaded();

  private native void setMode(int mode);

  private native int stateNumber();

  private native int awaitNews();

  private native @Nullable Thread threadOfCall();

  private native String functionOfCall();

  private native void answerCall(int answer);
}
