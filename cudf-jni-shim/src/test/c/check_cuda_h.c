// Compiles only if our declarations agree with the toolkit's (CUDA 12.9 or later).
#include <cuda.h>

#include "workload_api.h"

#define SAME_TYPE(name, parameters) \
  _Static_assert(__builtin_types_compatible_p(__typeof__(name), CUresult parameters), #name);
CUDA_FUNCTIONS(SAME_TYPE)

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #theirs);
#define SAME_ERROR(name) SAME(name, CUDA_##name)
SAME(sizeof(int), sizeof(CUresult))
SAME(sizeof(int), sizeof(CUdevice))
SAME(sizeof(int), sizeof(CUstreamCaptureMode))
SAME(sizeof(unsigned long long), sizeof(CUdeviceptr))
SAME(sizeof(struct cuda_uuid), sizeof(CUuuid))
SAME(CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_GLOBAL)
SAME(CAPTURE_MODE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED)
SAME(STREAM_PER_THREAD, CU_STREAM_PER_THREAD)
SAME(STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING)
SAME_ERROR(ERROR_INVALID_VALUE)
SAME_ERROR(ERROR_OUT_OF_MEMORY)
SAME_ERROR(ERROR_NOT_INITIALIZED)
SAME_ERROR(ERROR_DEINITIALIZED)
SAME_ERROR(ERROR_INVALID_DEVICE)
SAME_ERROR(ERROR_INVALID_CONTEXT)
SAME_ERROR(ERROR_NOT_FOUND)
SAME_ERROR(ERROR_NOT_READY)
SAME_ERROR(ERROR_ILLEGAL_ADDRESS)
SAME_ERROR(ERROR_ASSERT)
SAME_ERROR(ERROR_ECC_UNCORRECTABLE)
SAME_ERROR(ERROR_LAUNCH_FAILED)
SAME_ERROR(ERROR_NOT_SUPPORTED)
SAME_ERROR(ERROR_STREAM_CAPTURE_UNSUPPORTED)
SAME_ERROR(ERROR_STREAM_CAPTURE_INVALIDATED)
