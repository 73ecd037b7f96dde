// The part of the CUDA driver API that the probe calls, so that the build needs no toolkit.
// check_cuda_h.c holds it to the toolkit's cuda.h.
#pragma once

#include <stddef.h>

struct cuda_uuid {
  char bytes[16];
};

#ifndef CUDA_VERSION
typedef int CUresult;
typedef int CUdevice;
typedef int CUstreamCaptureMode;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct cuda_uuid CUuuid;
typedef struct CUgreenCtx_st *CUgreenCtx;
#endif

#if !defined(CUDA_VERSION) || CUDA_VERSION < 12090
typedef int CUlogLevel;
typedef unsigned int CUlogIterator;
typedef struct CUlogsCallbackEntry_st *CUlogsCallbackHandle;
typedef void (*CUlogsCallback)(void *, CUlogLevel, char *, size_t);
#endif

enum { ERROR_INVALID_VALUE = 1, ERROR_NOT_INITIALIZED = 3, ERROR_DEINITIALIZED = 4 };
enum { CAPTURE_MODE_GLOBAL = 0, CAPTURE_MODE_RELAXED = 2 };
#define STREAM_PER_THREAD ((CUstream)0x2)

#define CUDA_PROBE_FUNCTIONS(X)                                    \
  X(cuDeviceGetCount, (int *))                                     \
  X(cuDeviceGet, (CUdevice *, int))                                \
  X(cuDevicePrimaryCtxGetState, (CUdevice, unsigned int *, int *)) \
  X(cuDevicePrimaryCtxRetain, (CUcontext *, CUdevice))             \
  X(cuDevicePrimaryCtxRelease_v2, (CUdevice))                      \
  X(cuCtxGetCurrent, (CUcontext *))                                \
  X(cuCtxPushCurrent_v2, (CUcontext))                              \
  X(cuCtxPopCurrent_v2, (CUcontext *))                             \
  X(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *))    \
  X(cuMemFree_v2, (CUdeviceptr))                                   \
  X(cuStreamQuery, (CUstream))                                     \
  X(cuCtxSynchronize, (void))

// The probe works without these. Drivers before 470 lack cuDeviceGetUuid_v2, and the error log came
// with CUDA 12.9.
#define CUDA_OPTIONAL_FUNCTIONS(X)                                            \
  X(cuInit, (unsigned int))                                                   \
  X(cuDeviceGetUuid_v2, (CUuuid *, CUdevice))                                 \
  X(cuDeviceGetName, (char *, int, CUdevice))                                 \
  X(cuDeviceGetPCIBusId, (char *, int, CUdevice))                             \
  X(cuStreamGetGreenCtx, (CUstream, CUgreenCtx *))                            \
  X(cuLogsRegisterCallback, (CUlogsCallback, void *, CUlogsCallbackHandle *)) \
  X(cuLogsDumpToMemory, (CUlogIterator *, char *, size_t *, unsigned int))
