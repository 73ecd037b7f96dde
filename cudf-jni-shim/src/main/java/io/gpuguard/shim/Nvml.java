package io.gpuguard.shim;

import org.jspecify.annotations.Nullable;

/**
 * NVIDIA's management library. A result below zero is an NVML return code, negated. Any call may
 * block for ever on a faulty GPU.
 */
public final class Nvml {
  public static final int TIMEOUT = -10;
  public static final int LIBRARY_NOT_FOUND = -12;
  public static final int GPU_IS_LOST = -15;
  public static final int RESET_REQUIRED = -16;
  public static final int UNKNOWN_ERROR = -999;

  // Texts.
  public static final int UUID = 0;
  public static final int NAME = 1;
  public static final int PCI_BUS_ID = 2;
  public static final int DRIVER_VERSION = 3;

  // Figures.
  public static final int UNCORRECTED_ECC = 0;
  public static final int ROW_REMAP_PENDING = 1;
  public static final int ROW_REMAP_FAILED = 2;
  public static final int PAGE_RETIREMENT_PENDING = 3;
  public static final int RECOVERY_ACTION = 4;
  public static final int MEMORY_USED = 5;
  public static final int MEMORY_TOTAL = 6;
  public static final int CLOCK_EVENTS = 7;

  Nvml() {}

  /** Loads and initialises NVML, and returns the number of devices. Call this first. */
  public native int start();

  /** Undoes a start that succeeded, and frees every handle. */
  public native void stop();

  /** The device itself if it has no MIG instance, its instance if it shows one, and else 0. */
  public native long narrow(long device);

  public native long deviceAt(int index);

  public native long deviceWith(String uuid);

  public native @Nullable String text(long device, int which);

  /** The four processes that hold the most memory, largest first, each as its id and its MiB. */
  public native long[] processes(long device);

  public native long figure(long device, int which);

  /** Returns a subscription to the device's Xids, GSP time-outs and changes of recovery action. */
  public native long subscribe(long device);

  /** Another MIG instance's event counts as a time-out. */
  public native long awaitXid(long subscription, long device, int millis);

  public native void unsubscribe(long subscription);
}
