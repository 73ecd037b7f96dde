package io.gpuguard.cli;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class FatalTextTest {
  @ParameterizedTest
  @CsvSource({
    "true, Caused by: ai.rapids.cudf.CudaFatalException: no driver",
    "true, std::bad_alloc: CUDA error at pool.hpp: cudaErrorIllegalAddress",
    "true, CUDADriverError: CUDA_ERROR_ECC_UNCORRECTABLE",
    "true, CUDARuntimeError: cudaErrorLaunchFailure",
    "true, RuntimeError: CUDA error: device-side assert triggered",
    "true, XGBoostError: helpers.cuh:1: an illegal memory access was encountered",
    "true, CUDA failure 716: misaligned address",
    "false, ai.rapids.cudf.CudaFatalException: cudaErrorMemoryAllocation out of memory",
    "false, RuntimeError: CUDA error: out of memory",
    "false, java.lang.OutOfMemoryError: std::bad_alloc: out_of_memory: CUDA error",
    "false, ai.rapids.cudf.CudaException: cudaErrorInvalidValue",
    "false, at ai.rapids.cudf.CudaFatalException.<init>",
    "false, java.lang.AssertionError: misaligned address"
  })
  void tellsADeadContextFromOtherFailures(boolean fatal, String text) {
    assertThat(FatalText.errorIn(text) != null).isEqualTo(fatal);
  }

  @ParameterizedTest
  @CsvSource({
    "CUDA_ERROR_ILLEGAL_ADDRESS, CudaFatalException: cudaErrorIllegalAddress",
    "CUDA_ERROR_ASSERT, RuntimeError: CUDA error: device-side assert triggered",
    "CUDA_ERROR_LAUNCH_FAILED, CUDARuntimeError: cudaErrorLaunchFailure",
    "cudaErrorInsufficientDriver, ai.rapids.cudf.CudaFatalException: 35 cudaErrorInsufficientDriver"
  })
  void namesTheError(String name, String text) {
    assertThat(FatalText.errorIn(text)).isEqualTo(name);
  }
}
