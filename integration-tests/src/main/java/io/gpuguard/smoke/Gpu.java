package io.gpuguard.smoke;

import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.Workload;
import java.io.File;
import java.util.stream.Stream;
import org.apache.spark.TaskContext;
import org.apache.spark.resource.ResourceInformation;
import org.jspecify.annotations.Nullable;

/** The executor's GPU, or a simulated one where the host has none. */
final class Gpu {
  static final String UNUSABLE = "CUDA can't start";

  private static final @Nullable String DEVICE =
      Stream.of(System.getProperty("smokeTest.device", "/dev/nvidiactl"), "/dev/dxg")
          .filter(file -> new File(file).exists())
          .findFirst()
          .orElse(null);
  private static final boolean REAL = DEVICE != null;
  private static final boolean CUDF =
      REAL && Gpu.class.getClassLoader().getResource("ai/rapids/cudf/Cuda.class") != null;

  private Gpu() {}

  static String describe() {
    int code = REAL ? Workload.open(0) : 0;
    if (code != 0) {
      return UNUSABLE
          + " on an executor whose host has "
          + DEVICE
          + ": "
          + (code < 0 ? "libcuda.so.1 can't be loaded" : "the driver answers " + code)
          + ". Check nvidia-smi there. If the host has no GPU, that file is a leftover: remove it, and this test will use its simulated driver.";
    }
    work(0);
    if (!REAL) {
      return "No GPU: using the simulated CUDA driver, so the fault is simulated.";
    }
    return "Real GPU: the fault is a real illegal address, from "
        + (CUDF ? "cuDF." : "a PTX kernel.");
  }

  static void work(long millis) {
    open();
    check(Workload.launchLongKernel(millis));
    check(Workload.synchronize());
  }

  static void killContext() {
    open();
    if (CUDF) {
      CudfFault.cause();
    }
    check(Workload.launchIllegalWrite());
    check(Workload.synchronize());
  }

  private static void open() {
    if (!REAL) {
      SimulatedCuda.load();
    }
    ResourceInformation given = TaskContext.get().resourcesJMap().get("gpu");
    String address = given == null ? "" : given.addresses()[0];
    // Where only the assigned GPU is visible, it is number 0 whatever its address.
    if (!address.matches("\\d") || Workload.open(Integer.parseInt(address)) != 0) {
      check(Workload.open(0));
    }
  }

  private static void check(int code) {
    if (code != 0) {
      throw new IllegalStateException((REAL ? "" : "simulated ") + "CUDA error " + code);
    }
  }
}
