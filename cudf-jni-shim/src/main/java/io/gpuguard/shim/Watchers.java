package io.gpuguard.shim;

/** Reaches the shim's watchers in Python workers and their children. See watcher.h. */
public final class Watchers {
  /** The process has ended, with no dead context. */
  public static final int GONE = -1;

  // Linux's numbers, on x86-64 and aarch64 alike.
  public static final int SIGKILL = 9;
  public static final int SIGURG = 23;
  public static final int SIGWINCH = 28;

  Watchers() {}

  public native boolean configure(String home);

  /** Has that process probe now. A result above 0 is its dead context's code. */
  public native int ask(int worker, int process);

  public native void signal(int process, int number);
}
