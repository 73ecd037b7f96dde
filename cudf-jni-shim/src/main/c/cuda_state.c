#define _GNU_SOURCE
#include "cuda_state.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#define POINTER(name, parameters) CUresult(*name) parameters;
static struct {
  CUDA_PROBE_FUNCTIONS(POINTER)
  CUDA_OPTIONAL_FUNCTIONS(POINTER)
} cu;
static atomic_bool bound;

static __thread int own_calls;
static void leave_own_call(__attribute__((unused)) int *entered) { own_calls--; }
// Until the end of the enclosing block, what the driver logs on this thread is about our own calls.
#define OWN_CALL __attribute__((cleanup(leave_own_call), unused)) int entered = own_calls++

bool cuda_call_is_ours(void) { return own_calls > 0; }

// How many libraries the process had ever loaded when the driver was last found missing.
static atomic_ullong loads_at_last_miss;

static int note_loads(struct dl_phdr_info *info, __attribute__((unused)) size_t size, void *loads) {
  *(unsigned long long *)loads = info->dlpi_adds;
  return 1;
}

// Unlike dlopen, this searches no directory and waits for no library's initialisers.
static unsigned long long count_loads(void) {
  unsigned long long loads = 0;
  dl_iterate_phdr(note_loads, &loads);
  return loads;
}

bool cuda_may_be_loaded(void) { return bound || count_loads() != loads_at_last_miss; }

// Looks again whenever the job has loaded a library, until it is the driver. The handle is never
// closed, so the pointers stay good.
bool cuda_is_loaded(void) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  if (bound || !cuda_may_be_loaded()) return bound;
  pthread_mutex_lock(&lock);
  unsigned long long loads = count_loads();
  void *library = bound ? NULL : dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (library) {
#define BIND(name, parameters) cu.name = dlsym(library, #name);
#define PRESENT(name, parameters) &&cu.name
    CUDA_PROBE_FUNCTIONS(BIND)
    CUDA_OPTIONAL_FUNCTIONS(BIND)
    bound = true CUDA_PROBE_FUNCTIONS(PRESENT);
    if (!bound) dlclose(library);
  }
  if (!bound) loads_at_last_miss = loads;
  pthread_mutex_unlock(&lock);
  return bound;
}

// An error about a GPU that this process never used must not count against it. Once a context has
// been seen, an error from any call may be that context's.
static atomic_ullong seen_active;
static _Atomic(CUcontext) primaries[64];

static bool absent(CUresult code) {
  return code == ERROR_NOT_INITIALIZED || code == ERROR_DEINITIALIZED;
}

int cuda_device_count(void) {
  OWN_CALL;
  int count;
  if (!cuda_is_loaded()) return 0;
  CUresult code = cu.cuDeviceGetCount(&count);
  if (!code) return count;
  if (absent(code)) seen_active = 0;
  unsigned long long seen = seen_active;
  return seen ? 64 - __builtin_clzll(seen) : 0;
}

int cuda_start_error(void) {
  OWN_CALL;
  int count;
  // A driver whose start failed says only that it is not initialised. cuInit says why, again.
  if (!cuda_is_loaded() || !cu.cuInit || cu.cuDeviceGetCount(&count) != ERROR_NOT_INITIALIZED) return 0;
  return cu.cuInit(0);
}

static CUresult run(enum cuda_step step) {
  switch (step) {
    case STEP_FREE_NOTHING: return cu.cuMemFree_v2(0);
    case STEP_QUERY_STREAM: return cu.cuStreamQuery(STREAM_PER_THREAD);
    case STEP_SYNCHRONIZE: return cu.cuCtxSynchronize();
    case STEP_FIND: return 0;
  }
  return NO_CONTEXT;
}

static int call_in(CUcontext context, enum cuda_step step) {
  CUresult code = cu.cuCtxPushCurrent_v2(context);
  if (code) return code;
  // In any other mode the step would invalidate a graph capture on another thread.
  CUstreamCaptureMode mode = CAPTURE_MODE_RELAXED;
  code = cu.cuThreadExchangeStreamCaptureMode(&mode);
  if (!code) {
    code = run(step);
    cu.cuThreadExchangeStreamCaptureMode(&mode);
  }
  cu.cuCtxPopCurrent_v2(&context);
  return code;
}

int cuda_call(int ordinal, CUcontext context, enum cuda_step step) {
  OWN_CALL;
  if (bound && context) return call_in(context, step);
  CUdevice device;
  unsigned int flags;
  int active = 0;
  if (!bound || ordinal < 0 || ordinal >= 64) return NO_CONTEXT;
  unsigned long long bit = 1ULL << ordinal;
  CUresult code = cu.cuDeviceGet(&device, ordinal);
  if (!code) code = cu.cuDevicePrimaryCtxGetState(device, &flags, &active);
  if (code && !absent(code) && (seen_active & bit)) return code;
  // Retaining an inactive context would create it.
  if (code || !active) {
    seen_active &= ~bit;
    return NO_CONTEXT;
  }
  seen_active |= bit;
  if (step == STEP_FIND) return 0;
  code = cu.cuDevicePrimaryCtxRetain(&context, device);
  if (code) return code;
  primaries[ordinal] = context;
  code = call_in(context, step);
  cu.cuDevicePrimaryCtxRelease_v2(device);
  return code;
}

// Task threads call this, so it does not bind: dlopen waits for any library that is being loaded.
CUcontext cuda_own_context(void) {
  OWN_CALL;
  CUcontext context;
  if (!bound || cu.cuCtxGetCurrent(&context)) return NULL;
  for (unsigned long long left = seen_active; left; left &= left - 1) {
    if (primaries[__builtin_ctzll(left)] == context) return NULL;
  }
  // A green context may be current on one thread only. It lives inside its device's primary one.
  CUgreenCtx green = NULL;
  if (context && cu.cuStreamGetGreenCtx) cu.cuStreamGetGreenCtx(NULL, &green);
  return green ? NULL : context;
}

bool cuda_has_started(void) {
  OWN_CALL;
  int count;
  return cuda_is_loaded() && cu.cuDeviceGetCount(&count) != ERROR_NOT_INITIALIZED;
}

bool cuda_log_listen(CUlogsCallback callback) {
  CUlogsCallbackHandle handle;
  return cuda_is_loaded() && cu.cuLogsRegisterCallback && cu.cuLogsDumpToMemory &&
         !cu.cuLogsRegisterCallback(callback, NULL, &handle);
}

void cuda_log_an_error(void) {
  OWN_CALL;
  cu.cuLogsDumpToMemory(NULL, NULL, NULL, 0);
}

static bool uuid_text(CUdevice device, char *text, int size) {
  CUuuid uuid;
  if (size < 37 || !cu.cuDeviceGetUuid_v2 || cu.cuDeviceGetUuid_v2(&uuid, device)) return false;
  for (int i = 0; i < 16; i++) {
    if (i == 4 || i == 6 || i == 8 || i == 10) *text++ = '-';
    text += snprintf(text, 3, "%02x", (unsigned char)uuid.bytes[i]);
  }
  return true;
}

bool cuda_device_text(int ordinal, enum cuda_text which, char *text, int size) {
  OWN_CALL;
  CUdevice device;
  if (!bound || cu.cuDeviceGet(&device, ordinal)) return false;
  switch (which) {
    case CUDA_UUID: return uuid_text(device, text, size);
    case CUDA_NAME: return cu.cuDeviceGetName && !cu.cuDeviceGetName(text, size, device);
    case CUDA_PCI_BUS_ID:
      return cu.cuDeviceGetPCIBusId && !cu.cuDeviceGetPCIBusId(text, size, device);
  }
  return false;
}
