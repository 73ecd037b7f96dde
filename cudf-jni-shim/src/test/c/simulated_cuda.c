// A simulated libcuda.so.1. conformance.c makes the same assertions on it and on a real driver.
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "simulated_cuda.h"

enum { DEVICES = 4, OWN_CONTEXTS = 256, STACK_DEPTH = 16 };
// Device memory is host memory. No allocation lies in the first page.
enum { FIRST_PAGE = 4096, LARGEST_ALLOCATION = 1 << 30 };

struct CUctx_st {
  int retains;
  int fault;  // sticky
  bool fault_returned, green;
  
  long long busy_until;
};

static struct {
  bool initialised, capturing, capture_invalid;
  enum sticky_lines sticky_lines;
  int next_kernels_fault;
  int hanging, fault_reach, fail_once, fail_init, own_contexts, refusals, synchronizes, queries;
  struct CUctx_st contexts[DEVICES + OWN_CONTEXTS];  // the primary ones first
} gpu;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t resumed = PTHREAD_COND_INITIALIZER;
static __thread CUcontext stack[STACK_DEPTH];
static __thread int depth;
static __thread CUstreamCaptureMode capture_mode;

static __thread CUresult answered;

static CUresult answer(CUresult code) { return answered = code; }

// Runs as a call returns. The log has a lock of its own, so calls that log nothing go on.
static void leave(const char **function) {
  CUresult code = answered;
  enum sticky_lines lines = gpu.sticky_lines;
  bool is_sticky = code && code == (depth ? stack[depth - 1] : gpu.contexts)->fault;
  answered = 0;
  pthread_mutex_unlock(&lock);
  if (is_sticky && lines <= ONLY_THE_FIRST_LINE) simulated_log("Sticky error detected");
  if (is_sticky && (lines == ONLY_THE_FIRST_LINE || lines == NO_LINE)) return;
  if (code && code != ERROR_NOT_INITIALIZED) log_failure(*function, code);
}

#define LOCK                 \
  pthread_mutex_lock(&lock); \
  UNUSED const char *called __attribute__((cleanup(leave))) = __func__
#define REQUIRE(condition, code) \
  if (!(condition)) return gpu.refusals++, answer(code)
#define ENTER \
  LOCK;       \
  if (!gpu.initialised) return ERROR_NOT_INITIALIZED
#define ENTER_DEVICE(device) \
  ENTER;                     \
  REQUIRE(device >= 0 && device < DEVICES, ERROR_INVALID_DEVICE)
#define ENTER_CONTEXT                                                 \
  ENTER;                                                              \
  REQUIRE(depth && stack[depth - 1]->retains, ERROR_INVALID_CONTEXT); \
  CUcontext context = stack[depth - 1];                               \
  while (gpu.hanging == 1) pthread_cond_wait(&resumed, &lock);        \
  if (context->fault_returned) return answer(context->fault)

static long long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

// Only a call that looks at the GPU's progress finds a fault that no call has returned yet.
static CUresult progress(CUcontext context) {
  context->fault_returned = context->fault != 0;
  return context->fault;
}

// Other threads' calls go on meanwhile.
static CUresult await_kernels(CUcontext context) {
  while (now() < context->busy_until) {
    pthread_mutex_unlock(&lock);
    usleep(1000);
    pthread_mutex_lock(&lock);
  }
  return progress(context);
}

static bool breaks_capture(bool even_if_relaxed) {
  bool breaks = gpu.capturing && (even_if_relaxed || capture_mode != CAPTURE_MODE_RELAXED);
  gpu.capture_invalid |= breaks;
  return breaks;
}

int simulated_control(enum control control, int value) {
  LOCK;
  CUcontext context = depth ? stack[depth - 1] : &gpu.contexts[0];
  switch (control) {
    case RESET: memset(&gpu, 0, sizeof gpu), depth = 0; break;
    case KILL: context->fault = value, context->fault_returned = value != 0; break;
    case FAIL_ONCE: gpu.fail_once = value; break;
    case FAIL_INIT: gpu.fail_init = value; break;
    case FAIL_NEXT_KERNEL: gpu.next_kernels_fault = value; break;
    case STICKY_LINES: gpu.sticky_lines = value; break;
    case MAKE_GREEN: context->green = true; break;
    case HANG: gpu.hanging = value; break;
    case FAULT_REACH: gpu.fault_reach = value; break;
    case COUNT_RETAINS: return gpu.contexts[value].retains;
    case COUNT_REFUSALS: return gpu.refusals;
    case COUNT_SYNCHRONIZES: return gpu.synchronizes;
    case COUNT_QUERIES: return gpu.queries;
  }
  return pthread_cond_broadcast(&resumed);
}

static void after_fork(void) {
  lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  if (gpu.initialised) gpu.fail_init = ERROR_NOT_INITIALIZED;
  gpu.initialised = false;
  log_after_fork();
}

// NVIDIA's does this first, even where it then fails to start.
static void inject(void) {
  const char *path = getenv("CUDA_INJECTION64_PATH");
  void *library = path ? dlopen(path, RTLD_NOW) : NULL;
  int (*initialise)(void) = library ? dlsym(library, "InitializeInjection") : NULL;
  if (initialise) initialise();
  pthread_atfork(NULL, NULL, after_fork);
}

CUresult cuInit(unsigned int flags) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, inject);
  LOCK;
  REQUIRE(flags == 0, ERROR_INVALID_VALUE);
  // As NVIDIA's does, a driver that fails to start goes on saying that it is not initialised.
  gpu.initialised = !gpu.fail_init;
  return answer(gpu.fail_init);
}

CUresult cuDeviceGetCount(int *count) {
  ENTER;
  *count = DEVICES;
  return answer(gpu.fault_reach > 1 ? gpu.contexts[0].fault : 0);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  ENTER_DEVICE(ordinal);
  *device = ordinal;
  return 0;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
  ENTER_DEVICE(device);
  *uuid = (CUuuid){.bytes = {[0] = 0x51, [3] = device}};
  return 0;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  ENTER_DEVICE(device);
  snprintf(name, size, "simulated GPU");
  return 0;
}

CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device) {
  ENTER_DEVICE(device);
  snprintf(id, size, "0000:%02X:00.0", device + 1);
  return 0;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned int *flags, int *active) {
  ENTER_DEVICE(device);
  *flags = 0;
  *active = gpu.contexts[device].retains > 0;
  return answer(gpu.fault_reach > 1 ? gpu.contexts[0].fault : 0);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  ENTER_DEVICE(device);
  CUcontext primary = &gpu.contexts[device];
  if (gpu.fault_reach > 0 && primary->fault_returned) return answer(primary->fault);
  primary->retains++;
  *context = primary;
  return 0;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  ENTER_DEVICE(device);
  REQUIRE(gpu.contexts[device].retains > 0, ERROR_INVALID_CONTEXT);
  gpu.contexts[device].retains--;
  return 0;
}

CUresult cuCtxCreate_v4(CUcontext *context, UNUSED CUctxCreateParams *parameters,
                        UNUSED unsigned int flags, CUdevice device) {
  ENTER_DEVICE(device);
  REQUIRE(gpu.own_contexts < OWN_CONTEXTS && depth < STACK_DEPTH, ERROR_OUT_OF_MEMORY);
  *context = stack[depth++] = &gpu.contexts[DEVICES + gpu.own_contexts++];
  (*context)->retains = 1;
  return 0;
}

CUresult cuCtxDestroy_v2(CUcontext context) {
  ENTER;
  *context = (struct CUctx_st){0};
  if (depth && stack[depth - 1] == context) depth--;
  return 0;
}

// Here the fault goes with the context. cuda.h promises no such thing, but it is the hardest case
// for the plugin, since the probe then has nothing to find.
CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
  ENTER_DEVICE(device);
  gpu.contexts[device] = (struct CUctx_st){.retains = gpu.contexts[device].retains};
  return 0;
}

CUresult cuStreamGetGreenCtx(UNUSED CUstream stream, CUgreenCtx *green) {
  ENTER;
  *green = depth && stack[depth - 1]->green ? (CUgreenCtx)stack[depth - 1] : NULL;
  return 0;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  ENTER;
  *context = depth ? stack[depth - 1] : NULL;
  return 0;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  ENTER;
  if (depth) depth--;
  if (context) stack[depth++] = context;
  return 0;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  ENTER;
  REQUIRE(context && depth < STACK_DEPTH, ERROR_INVALID_VALUE);
  REQUIRE(context->retains && !context->green, ERROR_INVALID_CONTEXT);
  stack[depth++] = context;
  return 0;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
  ENTER;
  REQUIRE(depth, ERROR_INVALID_CONTEXT);
  depth--;
  if (context) *context = stack[depth];
  return 0;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  ENTER;
  CUstreamCaptureMode previous = capture_mode;
  capture_mode = *mode;
  *mode = previous;
  return 0;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
  ENTER_CONTEXT;
  *address = size > LARGEST_ALLOCATION ? 0 : (CUdeviceptr)aligned_alloc(512, (size / 512 + 1) * 512);
  return answer(*address ? 0 : ERROR_OUT_OF_MEMORY);
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  // An allocation names its own context, and Numba frees with none current.
  if (address >= FIRST_PAGE) free((void *)address);
  if (address && !depth) return 0;
  ENTER_CONTEXT;
  if (breaks_capture(false)) return answer(ERROR_STREAM_CAPTURE_UNSUPPORTED);
  CUresult code = gpu.fail_once;
  gpu.fail_once = 0;
  return answer(code || !address ? code : await_kernels(context));
}

CUresult cuStreamQuery(UNUSED CUstream stream) {
  ENTER_CONTEXT;
  gpu.queries++;
  if (breaks_capture(false)) return answer(ERROR_STREAM_CAPTURE_UNSUPPORTED);
  return answer(now() < context->busy_until ? ERROR_NOT_READY : progress(context));
}

CUresult cuMemcpyDtoH_v2(void *target, CUdeviceptr source, size_t size) {
  ENTER_CONTEXT;
  if (!await_kernels(context)) memcpy(target, (void *)source, size);
  return answer(context->fault);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr target, const void *source, size_t size) {
  ENTER_CONTEXT;
  if (!await_kernels(context)) memcpy((void *)target, source, size);
  return answer(context->fault);
}

CUresult cuStreamSynchronize(UNUSED CUstream stream) {
  ENTER_CONTEXT;
  return answer(await_kernels(context));
}

CUresult cuCtxSynchronize(void) {
  while (__atomic_load_n(&gpu.hanging, __ATOMIC_SEQ_CST) == 2) usleep(1000);
  ENTER_CONTEXT;
  gpu.synchronizes++;
  if (breaks_capture(true)) return answer(ERROR_STREAM_CAPTURE_UNSUPPORTED);
  return answer(await_kernels(context));
}

CUresult cuStreamCreate(CUstream *stream, UNUSED unsigned int flags) {
  ENTER_CONTEXT;
  *stream = (CUstream)context;
  return 0;
}

CUresult cuStreamBeginCapture_v2(UNUSED CUstream stream, CUstreamCaptureMode mode) {
  ENTER_CONTEXT;
  REQUIRE(mode == CAPTURE_MODE_GLOBAL, ERROR_INVALID_VALUE);  // the only mode simulated
  gpu.capturing = true;
  gpu.capture_invalid = false;
  return 0;
}

CUresult cuStreamEndCapture(UNUSED CUstream stream, CUgraph *graph) {
  ENTER_CONTEXT;
  *graph = NULL;
  gpu.capturing = false;
  return answer(gpu.capture_invalid ? ERROR_STREAM_CAPTURE_INVALIDATED : 0);
}

// No kernel runs. A function is only its name, which says what it does to the context.
CUresult cuModuleLoadData(CUmodule *module, UNUSED const void *ptx) {
  ENTER_CONTEXT;
  *module = (CUmodule)context;
  return 0;
}

CUresult cuModuleGetFunction(CUfunction *function, UNUSED CUmodule module, const char *name) {
  static const char *const KNOWN[] = {"spin_for", "write_to", "run_trap", "fail_assert"};
  ENTER_CONTEXT;
  *function = (CUfunction) "another";
  for (size_t i = 0; i < sizeof KNOWN / sizeof *KNOWN; i++) {
    if (!strcmp(name, KNOWN[i])) *function = (CUfunction)KNOWN[i];
  }
  return 0;
}

static bool is(CUfunction function, const char *name) {
  return strncmp((const char *)function, name, strlen(name)) == 0;
}

CUresult cuLaunchKernel(CUfunction function, UNUSED unsigned int gx, UNUSED unsigned int gy,
                        UNUSED unsigned int gz, UNUSED unsigned int bx, UNUSED unsigned int by,
                        UNUSED unsigned int bz, UNUSED unsigned int shared, UNUSED CUstream stream,
                        void **parameters, UNUSED void **extra) {
  ENTER_CONTEXT;
  if (gpu.next_kernels_fault) context->fault = gpu.next_kernels_fault;
  gpu.next_kernels_fault = 0;
  if (is(function, "another")) return 0;
  unsigned long long argument = *(unsigned long long *)parameters[0];
  if (is(function, "spin_for")) context->busy_until = now() + argument;
  if (is(function, "write_to") && argument < FIRST_PAGE) context->fault = ERROR_ILLEGAL_ADDRESS;
  if (is(function, "run_trap")) context->fault = ERROR_LAUNCH_FAILED;
  if (is(function, "fail_assert")) context->fault = ERROR_ASSERT;
  return 0;
}
