package io.gpuguard.simulated;

/** Steers this process's simulated CUDA driver, which has four devices. */
public final class SimulatedCuda {
  /** In the order of {@code enum control} in workload_api.h. */
  public enum Control {
    /** Back to a driver that is loaded but not initialised. */
    RESET,
    /** Kills the calling thread's context, or else device 0's, with the given code. */
    KILL,
    /** The next cuMemFree returns the given code, and the context lives. */
    FAIL_ONCE,
    /** Until 0, calls wait: at 1 all those in a context, and at 2 only a synchronise. */
    HANG,
    /** Which calls return a fault: 0 those in a context, 1 also a retain, 2 also device queries. */
    FAULT_REACH,
    COUNT_RETAINS,
    COUNT_REFUSALS,
    COUNT_SYNCHRONIZES,
    COUNT_QUERIES,
    /** cuInit returns the given code. */
    FAIL_INIT,
    /** The next kernel faults with the given code. */
    FAIL_NEXT_KERNEL,
    /**
     * What a call on a dead context logs: 0 both lines, 1 only "Sticky error detected", 2 none, 3
     * only its code.
     */
    STICKY_LINES,
    /** The calling thread's context becomes a green one, which no other thread may push. */
    MAKE_GREEN;

    public int apply(int value) {
      load();
      return Workload.control(ordinal(), value);
    }

    public int apply() {
      return apply(0);
    }
  }

  /** Set to "off", it takes the driver's error log away. See simulated_cuda_log.c. */
  public static final String LOG_VARIABLE = "SIMULATED_CUDA_LOG";

  private SimulatedCuda() {}

  public static void load() {
    Libraries.load("libcuda.so.1");
  }

  /** Loads the driver and makes the device's primary context current. */
  public static int open(int ordinal) {
    load();
    return Workload.open(ordinal);
  }

  public static String uuid(int device) {
    return String.format("GPU-%08x-0000-0000-0000-000000000000", 0x51000000 + device);
  }
}
