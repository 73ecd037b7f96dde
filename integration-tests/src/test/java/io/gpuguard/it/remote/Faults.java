package io.gpuguard.it.remote;

import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.Workload;
import java.lang.reflect.Constructor;
import java.util.Arrays;
import java.util.Comparator;
import java.util.concurrent.CountDownLatch;
import java.util.function.BooleanSupplier;
import org.apache.spark.TaskContext;
import org.apache.spark.resource.ResourceInformation;

/** What tasks do to their simulated GPU, and the real cuDF exceptions that they throw. */
public final class Faults {
  public static final int GARBAGE = -1000;

  private Faults() {}

  public static int myGpu() {
    ResourceInformation given =
        TaskContext.get() == null ? null : TaskContext.get().resourcesJMap().get("gpu");
    return given == null ? 0 : Integer.parseInt(given.addresses()[0]);
  }

  /** Fails if the context is dead. */
  public static void useGpu() {
    SimulatedCuda.open(myGpu());
    int code = Workload.compute();
    if (code != 0) {
      throw new IllegalStateException("simulated CUDA error " + code);
    }
  }

  public static void killContext() {
    SimulatedCuda.open(myGpu());
    Workload.launchIllegalWrite();
    Workload.synchronize();
  }

  /** What a task gets that swallows CUDA's errors. */
  public static long compute(long right) {
    SimulatedCuda.open(myGpu());
    return Workload.compute() == 0 ? right : GARBAGE;
  }

  public static void killAndFail() {
    killContext();
    useGpu();
  }

  /** A long task, which calls CUDA every 10 ms. */
  public static void keepUsingGpu(boolean swallowErrors, BooleanSupplier done)
      throws InterruptedException {
    SimulatedCuda.open(myGpu());
    while (!done.getAsBoolean()) {
      if (swallowErrors) {
        Workload.compute();
      } else {
        useGpu();
      }
      workFor(10);
    }
  }

  /** Stands for a task's work on the CPU. No test waits for anything with it. */
  public static void workFor(long millis) throws InterruptedException {
    Thread.sleep(millis);
  }

  public static void waitForever() throws InterruptedException {
    new CountDownLatch(1).await();
  }

  public static RuntimeException fatal() {
    return cudf("CudaFatalException", "an illegal memory access was encountered", 700);
  }

  public static RuntimeException cudf(String type, String message, int code) {
    return cudf(Faults.class.getClassLoader(), type, message, code);
  }

  /** The constructors are package-private, and differ between releases. */
  public static RuntimeException cudf(ClassLoader loader, String type, String message, int code) {
    try {
      Constructor<?> shortest =
          Arrays.stream(loader.loadClass("ai.rapids.cudf." + type).getDeclaredConstructors())
              .min(Comparator.comparing(Constructor::getParameterCount))
              .get();
      shortest.setAccessible(true);
      return (RuntimeException)
          shortest.newInstance(
              Arrays.stream(shortest.getParameterTypes())
                  .map(p -> p == int.class ? (Object) code : message)
                  .toArray());
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException(e);
    }
  }
}
