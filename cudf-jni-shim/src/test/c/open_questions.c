// What NVIDIA's documentation leaves open. These cases print what they find, and none can fail.
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "conformance.h"
#include "workload.h"

enum { WAIT_MILLIS = 2000, COPY_TO_HOST = 2 };

#define SMALL_DUMP "skip_nonrelocated_elf_images,skip_global_memory,skip_shared_memory,skip_local_memory"

static CUdeviceptr buffer;
static atomic_bool holds_calls, is_held, names_the_kernel, has_returned;

static void print_line(__attribute__((unused)) void *data, __attribute__((unused)) CUlogLevel level, char *line,
                       size_t length) {
  printf("    logged: %.*s\n", (int)length, line);
  if (strstr(line, "write_to")) names_the_kernel = true;
  if (holds_calls && strstr(line, "Returning") && !atomic_exchange(&is_held, true)) {
    while (true) pause();
  }
}

static void print_the_log(void) {
  EXPECT(workload_bind() == 0);
  if (!driver.cuLogsRegisterCallback || driver.cuLogsRegisterCallback(print_line, NULL, NULL)) {
    puts("  skipped: this driver has no error log");
    _exit(0);
  }
}

static int kill_the_context(void) {
  EXPECT(driver.cuMemAlloc_v2(&buffer, 256) == 0 && workload_launch("write_to", BAD_ADDRESS) == 0);
  return driver.cuCtxSynchronize();
}

static bool comes_true(atomic_bool *condition) {
  for (int millis = 0; millis < WAIT_MILLIS && !*condition; millis++) usleep(1000);
  return *condition;
}

static void *make_the_first_call(void *context) {
  driver.cuCtxSetCurrent(context);
  kill_the_context();
  return NULL;
}

static void *make_a_second_call(void *context) {
  driver.cuCtxSetCurrent(context);
  driver.cuCtxSynchronize();
  has_returned = true;
  return NULL;
}

static void does_a_second_failing_call_block_behind_a_held_one(void) {
  pthread_t thread;
  CUcontext context;
  print_the_log();
  start();
  EXPECT(driver.cuCtxGetCurrent(&context) == 0);
  holds_calls = true;
  EXPECT(pthread_create(&thread, NULL, make_the_first_call, context) == 0 && comes_true(&is_held));
  EXPECT(pthread_create(&thread, NULL, make_a_second_call, context) == 0);
  puts(comes_true(&has_returned) ? "  no: it returned" : "  yes: it blocked");
}

#define SHOW(call) (puts("  " #call), printf("    returned %d\n", call))

static void what_do_calls_on_a_dead_context_log(void) {
  char host[256];
  CUdeviceptr another;
  CUfunction function;
  print_the_log();
  start();
  EXPECT(workload_function("write_to", &function) == 0);
  SHOW(kill_the_context());
  SHOW(driver.cuCtxSynchronize());
  SHOW(driver.cuStreamQuery(NULL));
  SHOW(driver.cuMemAlloc_v2(&another, 256));
  SHOW(driver.cuMemcpyDtoH_v2(host, buffer, sizeof host));
  SHOW(driver.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&buffer}, NULL));
  SHOW(driver.cuMemFree_v2(buffer));
}

static void what_do_the_runtimes_calls_on_a_dead_context_log(void) {
  static const char *const names[] = {"libcudart.so", "libcudart.so.13", "libcudart.so.12"};
  void *runtime = NULL, *another;
  char host[256];
  for (size_t i = 0; !runtime && i < sizeof names / sizeof *names; i++) runtime = dlopen(names[i], RTLD_LAZY);
  if (!runtime) {
    puts("  skipped: libcudart is not on the library path");
    return;
  }
  int (*cudaDeviceSynchronize)(void) = dlsym(runtime, "cudaDeviceSynchronize");
  int (*cudaGetLastError)(void) = dlsym(runtime, "cudaGetLastError");
  int (*cudaMalloc)(void **, size_t) = dlsym(runtime, "cudaMalloc");
  int (*cudaMemcpy)(void *, CUdeviceptr, size_t, int) = dlsym(runtime, "cudaMemcpy");
  print_the_log();
  start();
  SHOW(cudaDeviceSynchronize());
  SHOW(kill_the_context());
  SHOW(cudaDeviceSynchronize());
  SHOW(cudaGetLastError());
  SHOW(cudaMalloc(&another, 256));
  SHOW(cudaMemcpy(host, buffer, sizeof host, COPY_TO_HOST));
  SHOW(cudaDeviceSynchronize());
}

static void fault_with_dumps_on(const char *flags) {
  char path[4200];
  struct stat dump;
  snprintf(path, sizeof path, "%s/dump-%d", getenv("SPARK_GPU_GUARD_HOME"), getpid());
  setenv("CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "1", true);
  setenv("CUDA_COREDUMP_GENERATION_FLAGS", flags, true);
  setenv("CUDA_COREDUMP_FILE", path, true);
  start();
  SHOW(kill_the_context());
  puts(stat(path, &dump) == 0 && dump.st_size > 0 ? "  a dump was written" : "  no dump was written");
}

static void does_skip_abort_keep_the_error_sticky(void) {
  fault_with_dumps_on("skip_abort," SMALL_DUMP);
  puts(workload_healthy() ? "  yes: the context is dead" : "  no: the context still works");
}

// Compare with the case above, which differs only in this.
static void is_a_dump_written_beside_the_injected_library(void) {
  char path[4200];
  snprintf(path, sizeof path, "%s/watcher.so", getenv("SPARK_GPU_GUARD_HOME"));
  setenv("CUDA_INJECTION64_PATH", path, true);
  fault_with_dumps_on("skip_abort," SMALL_DUMP);
}

static void does_the_log_get_a_kernels_stack(void) {
  print_the_log();
  fault_with_dumps_on("log_only,skip_abort");
  puts(names_the_kernel ? "  yes: a line names the kernel" : "  no line names the kernel");
}

const struct named_case OPEN_QUESTIONS[] = {
    CASE(does_a_second_failing_call_block_behind_a_held_one),
    CASE(what_do_calls_on_a_dead_context_log),
    CASE(what_do_the_runtimes_calls_on_a_dead_context_log),
    CASE(does_skip_abort_keep_the_error_sticky),
    CASE(is_a_dump_written_beside_the_injected_library),
    CASE(does_the_log_get_a_kernels_stack),
    {0},
};
