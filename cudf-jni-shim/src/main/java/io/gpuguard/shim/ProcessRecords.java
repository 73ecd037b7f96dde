package io.gpuguard.shim;

import org.jspecify.annotations.Nullable;

/** The records of the processes under this executor, each by its place. records.h explains them. */
public final class ProcessRecords {
  public static final int PLACES = 512;
  public static final long NO_TASK = -1;

  // In place of a Python worker's serial.
  public static final long UNDER_THE_JVM = 0;
  public static final long UNDER_AN_UNHOOKED_WORKER = -1;

  // Orders.
  public static final int GO_ON = 1;
  public static final int END = 2;
  public static final int SHOW_STACKS = 3;
  public static final int SHOW_LAST_STACKS = 4;

  // Answers.
  public static final int NO_FAULT = 0;
  public static final int BLOCKED = 1;
  public static final int FAULT = 2;

  ProcessRecords() {}

  /** The size that the file "records" must have, filled with zeros. */
  public native int size();

  /** Processes are watched for as long as the calling thread lives. Times are in milliseconds. */
  public native boolean open(
      String home,
      long interval,
      long probeTimeout,
      long confirmTimeout,
      boolean halts,
      boolean usesLog);

  /** Waits that long for a count that differs from the one seen, and returns the count. */
  public native int awaitNews(int seen, long millis);

  /** Lines of KEY=VALUE, or null if the place is free. */
  public native byte @Nullable [] read(int place);

  public native void clearFinding(int place);

  public native byte[] whyPythonIsUnhooked();

  /** From now on the process counts as one that the JVM has started. */
  public native void detach(int place);

  /** Has the processes under that worker probe now, and returns the worst answer. */
  public native int askFamily(long worker);

  /** The same for every Python worker that has no task. */
  public native int askIdleWorkers();

  public native void order(int place, int order);

  /** Only for a process that has ended. */
  public native void free(int place);

  /** Sends SIGKILL, or else SIGSTOP. */
  public native void signal(int process, boolean kills);
}
