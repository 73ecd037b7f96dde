// The CUDA calls that a job makes and the probe never does, and the simulated driver's controls.
#pragma once

#include <stddef.h>

#include "cuda_api.h"

#ifndef CUDA_VERSION
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUgraph_st *CUgraph;
typedef struct CUctxCreateParams_st CUctxCreateParams;
#endif

enum {
  ERROR_OUT_OF_MEMORY = 2,
  ERROR_INVALID_DEVICE = 101,
  ERROR_INVALID_CONTEXT = 201,
  ERROR_NOT_FOUND = 500,
  ERROR_NOT_READY = 600,
  ERROR_ILLEGAL_ADDRESS = 700,
  ERROR_ASSERT = 710,
  ERROR_ECC_UNCORRECTABLE = 214,
  ERROR_LAUNCH_FAILED = 719,
  ERROR_NOT_SUPPORTED = 801,
  ERROR_STREAM_CAPTURE_UNSUPPORTED = 900,
  ERROR_STREAM_CAPTURE_INVALIDATED = 901,
  STREAM_NON_BLOCKING = 1,
};

#define CUDA_WORKLOAD_FUNCTIONS(X)                                                          \
  X(cuCtxSetCurrent, (CUcontext))                                                           \
  X(cuCtxCreate_v4, (CUcontext *, CUctxCreateParams *, unsigned int, CUdevice))             \
  X(cuCtxDestroy_v2, (CUcontext))                                                           \
  X(cuDevicePrimaryCtxReset_v2, (CUdevice))                                                 \
  X(cuMemcpyHtoD_v2, (CUdeviceptr, const void *, size_t))                                   \
  X(cuStreamSynchronize, (CUstream))                                                        \
  X(cuMemAlloc_v2, (CUdeviceptr *, size_t))                                                 \
  X(cuMemcpyDtoH_v2, (void *, CUdeviceptr, size_t))                                         \
  X(cuModuleLoadData, (CUmodule *, const void *))                                           \
  X(cuModuleGetFunction, (CUfunction *, CUmodule, const char *))                            \
  X(cuLaunchKernel, (CUfunction, unsigned int, unsigned int, unsigned int, unsigned int,    \
                     unsigned int, unsigned int, unsigned int, CUstream, void **, void **)) \
  X(cuStreamCreate, (CUstream *, unsigned int))                                             \
  X(cuStreamBeginCapture_v2, (CUstream, CUstreamCaptureMode))                               \
  X(cuStreamEndCapture, (CUstream, CUgraph *))

#define CUDA_FUNCTIONS(X) \
  CUDA_PROBE_FUNCTIONS(X) CUDA_OPTIONAL_FUNCTIONS(X) CUDA_WORKLOAD_FUNCTIONS(X)

// In the order of SimulatedCuda.Control.
enum control {
  RESET,
  KILL,
  FAIL_ONCE,
  HANG,
  FAULT_REACH,
  COUNT_RETAINS,
  COUNT_REFUSALS,
  COUNT_SYNCHRONIZES,
  COUNT_QUERIES,
  FAIL_INIT,
  FAIL_NEXT_KERNEL,
  STICKY_LINES,
  MAKE_GREEN,
};
// What a call on a dead context logs.
enum sticky_lines { BOTH_LINES, ONLY_THE_FIRST_LINE, NO_LINE, ONLY_THE_CODE };
int simulated_control(enum control control, int value);
