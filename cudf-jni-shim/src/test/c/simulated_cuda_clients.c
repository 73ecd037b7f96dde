// What real CUDA libraries ask of the simulated driver, beyond what the project's own workload does.
// Only documented calls are here. NVIDIA's runtime asks for private tables, and is refused.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "simulated_cuda.h"

static const size_t MEMORY_BYTES = (size_t)16 << 30;

CUresult cuDriverGetVersion(int *version) { return *version = 12090, 0; }

CUresult cuGetExportTable(const void **table, UNUSED const CUuuid *id) {
  return *table = NULL, ERROR_NOT_SUPPORTED;
}

// A client asks by a function's first name, and gets the latest form that its CUDA version knows.
CUresult cuGetProcAddress_v2(const char *name, void **function, int version, UNUSED uint64_t flags,
                             int *status) {
  const char *suffix = version < 3020 ? "" : "_v2";
  if (!strcmp(name, "cuCtxCreate") && version >= 11040) suffix = version >= 12050 ? "_v4" : "_v3";
  if (!strcmp(name, "cuGetProcAddress") && version < 12000) suffix = "";
  char latest[128];
  snprintf(latest, sizeof latest, "%s%s", name, suffix);
  void *self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  *function = dlsym(self, latest);
  if (!*function) *function = dlsym(self, name);
  dlclose(self);
  if (status) *status = !*function;
  return *function || status ? 0 : ERROR_NOT_FOUND;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, uint64_t flags) {
  return cuGetProcAddress_v2(name, function, version, flags, NULL);
}

CUresult cuGetErrorString(CUresult code, const char **text) {
  *text = code == ERROR_ILLEGAL_ADDRESS ? "a simulated illegal memory access" : "a simulated error";
  return 0;
}

// By their numbers in CUdevice_attribute.
CUresult cuDeviceGetAttribute(int *value, int attribute, UNUSED CUdevice device) {
  switch (attribute) {
    case 1 ... 4: *value = 1024; break;   // a block's size
    case 5 ... 7: *value = 65535; break;  // a grid's size
    case 8: *value = 48 << 10; break;     // shared memory
    case 10: *value = 32; break;          // a warp's size
    case 20: *value = 0; break;           // the default compute mode
    case 75: *value = 8; break;           // compute capability 8.0
    case 76: *value = 0; break;
    default: *value = 1;
  }
  return 0;
}

CUresult cuDeviceComputeCapability(int *major, int *minor, CUdevice device) {
  cuDeviceGetAttribute(major, 75, device);
  return cuDeviceGetAttribute(minor, 76, device);
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) { return cuDeviceGetUuid_v2(uuid, device); }
CUresult cuDevicePrimaryCtxRelease(CUdevice device) { return cuDevicePrimaryCtxRelease_v2(device); }
CUresult cuDeviceTotalMem_v2(size_t *bytes, UNUSED CUdevice device) { return *bytes = MEMORY_BYTES, 0; }
CUresult cuMemGetInfo_v2(size_t *free, size_t *total) { return *free = *total = MEMORY_BYTES, 0; }
CUresult cuCtxDetach(CUcontext context) { return cuCtxDestroy_v2(context); }

CUresult cuCtxCreate_v2(CUcontext *context, unsigned int flags, CUdevice device) {
  return cuCtxCreate_v4(context, NULL, flags, device);
}

// The clients under test use device 0 only.
CUresult cuCtxGetDevice(CUdevice *device) {
  CUcontext context = NULL;
  CUresult code = cuCtxGetCurrent(&context);
  *device = 0;
  return code || context ? code : ERROR_INVALID_CONTEXT;
}

// Nothing is compiled or linked, so these ignore what they are given.
CUresult cuModuleLoadDataEx(CUmodule *module, const void *image) { return cuModuleLoadData(module, image); }
CUresult cuModuleUnload(void) { return 0; }
CUresult cuFuncGetAttribute(int *value, int attribute) { return *value = attribute ? 0 : 1024, 0; }
CUresult cuFuncSetBlockShape(void) { return 0; }
CUresult cuLinkAddData_v2(void) { return 0; }
CUresult cuLinkDestroy(void) { return 0; }

CUresult cuLinkCreate_v2(UNUSED unsigned int count, UNUSED void *options, UNUSED void *values,
                         const void **state) {
  return *state = "simulated", 0;
}

CUresult cuLinkComplete(const void *state, const void **image, size_t *size) {
  return *image = state, *size = strlen(state) + 1, 0;
}
