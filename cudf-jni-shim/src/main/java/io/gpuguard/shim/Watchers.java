package io.gpuguard.shim;

/** Reaches the shim's watchers in the processes under this executor. See watcher.h. */
public final class Watchers {
  /** The process has ended, with no dead context. */
  public static final int GONE = -1;

  // Linux's numbers, on x86-64 and aarch64 alike.
  public static final int SIGKILL = 9;

  public static final int SIGWINCH = 28;

  Watchers() {}

  public native boolean configure(String home);

  /**
   * Takes NAME=VALUE, or NAME to unset it. Native code sees the change, and Java's map does not.
   */
  public native void setVariable(String assignment);

  /**
   * Marks the processes and threads that the calling thread starts from now on. The tag is the
   * thread's timer slack in nanoseconds: Linux hands that down, and Java has no variables by
   * thread.
   */
  public native void tagThread(int tag);

  /** Has that process probe now. A result above 0 is its dead context's code. */
  public native int ask(int worker, int process);

  public native void signal(int process, int number);
}
