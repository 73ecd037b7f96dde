package io.gpuguard.cudf;

import java.lang.reflect.Field;
import org.jspecify.annotations.Nullable;

/** Reads from cuDF by reflection, since the job's copy may be in any class loader. */
public final class Cudf {
  public static final int UNKNOWN_CODE = 0;
  private static final String PACKAGE = "ai.rapids.cudf.";

  /** What the RAPIDS memory manager has handed out. */
  public static final class RmmUsage {
    public final long allocatedBytes;
    public final long peakBytes;

    private RmmUsage(Class<?> rmm) throws ReflectiveOperationException {
      allocatedBytes = (Long) rmm.getMethod("getTotalBytesAllocated").invoke(null);
      peakBytes = (Long) rmm.getMethod("getMaximumTotalBytesAllocated").invoke(null);
    }
  }

  private Cudf() {}

  /** Whether this is native code of cuDF or spark-rapids, which throws when a CUDA call fails. */
  public static boolean alwaysThrows(StackTraceElement frame) {
    return frame.getClassName().startsWith(PACKAGE)
        || frame.getClassName().startsWith("com.nvidia.spark.rapids.jni.");
  }

  /** The CUDA code of a {@code CudaException}, unless cuDF's enum lacks it. */
  public static int code(@Nullable Throwable cudaException) {
    Enum<?> error = error(cudaException);
    try {
      return error == null
          ? UNKNOWN_CODE
          : Math.max(UNKNOWN_CODE, field(error.getDeclaringClass(), "code").getInt(error));
    } catch (ReflectiveOperationException | RuntimeException e) {
      return UNKNOWN_CODE;
    }
  }

  public static @Nullable String codeName(@Nullable Throwable cudaException) {
    Enum<?> error = error(cudaException);
    return error == null ? null : error.name();
  }

  private static @Nullable Enum<?> error(@Nullable Throwable cudaException) {
    try {
      // The field is in every release; its getter is not.
      return cudaException == null
          ? null
          : (Enum<?>)
              field(load("CudaException", cudaException.getClass().getClassLoader()), "cudaError")
                  .get(cudaException);
    } catch (ReflectiveOperationException | RuntimeException e) {
      return null;
    }
  }

  /** RMM's figures from the first loader in which the job has initialised it, if any. */
  public static @Nullable RmmUsage rmm(Iterable<ClassLoader> loaders)
      throws ReflectiveOperationException {
    for (ClassLoader loader : loaders) {
      if (nativesLoaded(loader)) {
        Class<?> rmm = load("Rmm", loader);
        if ((Boolean) rmm.getMethod("isInitialized").invoke(null)) {
          return new RmmUsage(rmm);
        }
      }
    }
    return null;
  }

  /** Every public way to ask this would load the natives, over a gigabyte of them. */
  private static boolean nativesLoaded(ClassLoader loader) throws ReflectiveOperationException {
    try {
      return field(load("NativeDepsLoader", loader), "loaded").getBoolean(null);
    } catch (ClassNotFoundException noCudf) {
      return false;
    }
  }

  private static Class<?> load(String name, ClassLoader loader) throws ClassNotFoundException {
    return Class.forName(PACKAGE + name, false, loader);
  }

  private static Field field(Class<?> type, String name) throws NoSuchFieldException {
    Field field = type.getDeclaredField(name);
    field.setAccessible(true);
    return field;
  }
}
