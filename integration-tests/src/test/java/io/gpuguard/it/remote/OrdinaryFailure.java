package io.gpuguard.it.remote;

import java.io.IOException;
import java.util.function.Supplier;

/** Failures whose type says nothing of the context. Each must halt if it is dead, and only then. */
public enum OrdinaryFailure {
  CUDF_EXCEPTION(() -> Faults.cudf("CudfException", "cuDF failure", 0)),
  CUDA_EXCEPTION(() -> Faults.cudf("CudaException", "invalid argument", 1)),
  RMM_EXCEPTION(() -> Faults.cudf("RmmException", "std::bad_alloc", 0)),
  RMM_OUT_OF_MEMORY(
      () ->
          new OutOfMemoryError("Could not allocate native memory: std::bad_alloc: out_of_memory")),
  FATAL_TYPE_FOR_A_FULL_GPU(() -> Faults.cudf("CudaFatalException", "out of memory", 2)),
  OTHER_LIBRARY(() -> new IOException("XGBoost: thrust::system_error")),
  ERROR(() -> new NoSuchMethodError("<init>")),
  QUOTED_MESSAGE(
      () ->
          new IllegalArgumentException(
              "ai.rapids.cudf.CudaFatalException: Fatal CUDA error: 700 cudaErrorIllegalAddress"));

  private final Supplier<Throwable> maker;

  OrdinaryFailure(Supplier<Throwable> maker) {
    this.maker = maker;
  }

  public void raise() throws Exception {
    Throwable thrown = maker.get();
    if (thrown instanceof Error) {
      throw (Error) thrown;
    }
    throw (Exception) thrown;
  }
}
