package io.gpuguard.shim;

import org.jspecify.annotations.Nullable;

/**
 * Calls into CUDA contexts that already exist, and returns the driver's codes unjudged. Any call
 * may block for ever on a faulty GPU.
 */
public final class Cuda {
  /** Returned in place of a code when there is no context to call into. */
  public static final int NO_CONTEXT = -1;

  // Steps.
  public static final int FREE_NOTHING = 0;
  public static final int QUERY_STREAM = 1;
  public static final int SYNCHRONIZE = 2;

  /** Only asks whether a primary context exists, which no held call blocks. */
  public static final int FIND = 3;

  // What the driver's error log has said of these calls.
  public static final int LOGGED_NOTHING = 0;
  public static final int LOGGED_STICKY_ERROR = 2;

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

  public native int callInPrimary(int ordinal, int step);

  public native int callIn(long context, int step);

  /** What the error log has said of the calling thread's calls since that thread last asked. */
  public native int takeLogged();

  /** The calling thread's context, or 0 if it has none but a primary one that has been probed. */
  public native long ownContext();

  /** A UUID comes without the {@code GPU-} or {@code MIG-} that NVML puts before it. */
  public native @Nullable String text(int ordinal, int which);
}
