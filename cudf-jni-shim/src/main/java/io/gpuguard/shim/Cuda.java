package io.gpuguard.shim;

import org.jspecify.annotations.Nullable;

/** Calls into CUDA contexts that already exist. Any call may block for ever on a faulty GPU. */
public final class Cuda {
  /** Returned in place of a code when there is no context to call into. */
  public static final int NO_CONTEXT = -1;

  // Steps.
  public static final int FREE_NOTHING = 0;
  public static final int QUERY_STREAM = 1;
  public static final int SYNCHRONIZE = 2;

  /** Only asks whether a primary context exists, which no held call blocks. */
  public static final int FIND = 3;

  // Confirmations.
  public static final int DISPROVED = 0;
  public static final int CONFIRMED = 1;

  /** The driver's error log said nothing of the call that failed. */
  public static final int CONFIRMED_BUT_NOT_LOGGED = 2;

  // Texts.
  public static final int UUID = 0;
  public static final int NAME = 1;
  public static final int PCI_BUS_ID = 2;

  Cuda() {}

  /** False only if the process has not loaded the driver. This one call never blocks. */
  public native boolean mayBeLoaded();

  /** Returns 0 unless the process has loaded and initialised the driver. Call this first. */
  public native int deviceCount();

  /** Why a loaded driver has not started, or 0. The one call that may initialise it. */
  public native int startError();

  /**
   * For the probe, the error log and the records, so call it before any of those. A doubtful code
   * is sticky only if the probe confirms it.
   */
  public native void setCodes(int[] sticky, int[] doubtful);

  /** Takes one step in that context or, if it is 0, in that device's primary one. */
  public native int call(int ordinal, long context, int step);

  /** Waits for no kernel. Returns a code that may be sticky, or else 0 or {@link #NO_CONTEXT}. */
  public native int probe(int ordinal, long context);

  /** Synchronises, so call it only after {@link #probe} has returned a code. */
  public native int confirm(int ordinal, long context);

  /** The calling thread's context, or 0 if it has none but a primary one that has been probed. */
  public native long ownContext();

  /** A UUID comes without the {@code GPU-} or {@code MIG-} that NVML puts before it. */
  public native @Nullable String text(int ordinal, int which);
}
