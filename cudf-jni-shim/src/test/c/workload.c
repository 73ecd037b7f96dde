#include "workload.h"

#include <dlfcn.h>

struct driver driver;

static const char PTX[] =
    ".version 6.0\n.target sm_50\n.address_size 64\n"
    ".extern .func __assertfail(.param .b64 text, .param .b64 file, .param .b32 line,\n"
    "  .param .b64 function, .param .b64 width);\n"
    ".global .b8 label[5] = {116, 101, 115, 116, 0};\n"
    ".visible .entry write_to(.param .u64 address) {\n"
    "  .reg .u64 target;\n"
    "  ld.param.u64 target, [address];\n"
    "  st.volatile.global.u32 [target], 20;\n"
    "  ret;\n}\n"
    ".visible .entry run_trap(.param .u64 unused) {\n  trap;\n}\n"
    ".visible .entry fail_assert(.param .u64 unused) {\n"
    "  .reg .u64 name;\n"
    "  cvta.global.u64 name, label;\n"
    "  { .param .b64 text; .param .b64 file; .param .b32 line;\n"
    "    .param .b64 function; .param .b64 width;\n"
    "    st.param.b64 [text], name; st.param.b64 [file], name; st.param.b32 [line], 0;\n"
    "    st.param.b64 [function], name; st.param.b64 [width], 1;\n"
    "    call.uni __assertfail, (text, file, line, function, width); }\n"
    "  ret;\n}\n"
    ".visible .entry spin_for(.param .u64 nanos) {\n"
    "  .reg .u64 end, clock; .reg .pred early;\n"
    "  ld.param.u64 end, [nanos];\n"
    "  mov.u64 clock, %globaltimer;\n"
    "  add.u64 end, end, clock;\n"
    "again:\n"
    "  mov.u64 clock, %globaltimer;\n"
    "  setp.lt.u64 early, clock, end;\n"
    "  @early bra again;\n"
    "  ret;\n}\n";

#define TRY(call)         \
  do {                    \
    int code = (call);    \
    if (code) return code; \
  } while (0)

int workload_bind(void) {
  void *library = dlopen("libcuda.so.1", RTLD_LAZY);
  if (!library) return NO_DRIVER;
#define BIND(name, parameters) driver.name = dlsym(library, #name);
  CUDA_FUNCTIONS(BIND)
  BIND(simulated_control, )
  return 0;
}

int workload_open(int ordinal) {
  CUdevice device;
  CUcontext context;
  TRY(workload_bind());
  TRY(driver.cuInit(0));
  TRY(driver.cuDeviceGet(&device, ordinal));
  TRY(driver.cuDevicePrimaryCtxRetain(&context, device));
  return driver.cuCtxSetCurrent(context);
}

int workload_function(const char *kernel, CUfunction *function) {
  CUmodule module;
  TRY(driver.cuModuleLoadData(&module, PTX));
  return driver.cuModuleGetFunction(function, module, kernel);
}

int workload_launch(const char *kernel, unsigned long long argument) {
  CUfunction function;
  TRY(workload_function(kernel, &function));
  return driver.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&argument}, NULL);
}

int workload_healthy(void) {
  CUdeviceptr buffer;
  TRY(driver.cuMemAlloc_v2(&buffer, 256));
  TRY(workload_launch("write_to", buffer));
  TRY(driver.cuCtxSynchronize());
  return driver.cuMemFree_v2(buffer);
}
