package io.gpuguard.simulated;

/** A small CUDA job for the driver that this process has, real or simulated. Returns CUDA codes. */
public final class Workload {
  static {
    Libraries.load("libworkload.so");
  }

  private Workload() {}

  /** Makes the device's primary context current. Returns -1 if there is no driver. */
  public static native int open(int ordinal);

  /** Makes a context current that is not a primary one. */
  public static native int openOwnContext();

  public static native int popContext();

  public static native int resetDevice(int ordinal);

  /** Faults and synchronises on a thread that the JVM doesn't know, and waits for that thread. */
  public static native int faultOnANativeThread(int ordinal);

  /** Has the simulated driver log this line. */
  public static native int log(String line);

  public static native int compute();

  /** Succeeds: the fault comes later, as it does on a GPU. */
  public static native int launchIllegalWrite();

  public static native int launchLongKernel(long millis);

  public static native int synchronize();

  /** Leaves text in the C library's buffer for stdout. */
  public static native int printClue();

  /** A segmentation fault. */
  public static native int crash();

  public static native int addStuckExitHandler();

  /** Replaces stdout and stderr with a full pipe that nobody reads. */
  public static native int blockOutput();

  static native int control(int control, int value);
}
