// Makes the same assertions about the plugin's probe on a real CUDA driver and on the simulated one.
// Each case runs in a process of its own, since most of them kill its context.
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "conformance.h"
#include "cuda_state.h"
#include "driver_log.h"
#include "watcher.h"
#include "workload.h"

enum { CASE_SECONDS = 20, COST_SAMPLES = 200, LAUNCHERS = 4, SKIPPED = 77 };

struct reading {
  int freed, queried, synchronized;
  double micros;
};

static double micros(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

static CUdeviceptr buffer;

static bool quiet(int code) { return code == 0 || code == ERROR_NOT_READY || code == NO_CONTEXT; }

static CUcontext current_context(void) {
  CUcontext context = NULL;
  if (driver.cuCtxGetCurrent) driver.cuCtxGetCurrent(&context);
  return context;
}

static void *read_state(void *result) {
  struct reading *reading = result;
  double start = micros();
  cuda_device_count();
  reading->freed = cuda_call(0, NULL, STEP_FREE_NOTHING);
  reading->queried = cuda_call(0, NULL, STEP_QUERY_STREAM);
  reading->micros = micros() - start;
  bool suspect = !quiet(reading->freed) || !quiet(reading->queried);
  reading->synchronized = suspect ? cuda_call(0, NULL, STEP_SYNCHRONIZE) : 0;
  EXPECT(current_context() == NULL);
  return NULL;
}

// As in an executor, the probe has a thread that has made no other CUDA call.
static struct reading on_probe_thread(void *(*read)(void *)) {
  struct reading reading;
  pthread_t thread;
  EXPECT(pthread_create(&thread, NULL, read, &reading) == 0);
  pthread_join(thread, NULL);
  printf("  cuMemFree=%d cuStreamQuery=%d confirmation=%d, %.1f us\n", reading.freed,
         reading.queried, reading.synchronized, reading.micros);
  return reading;
}

static void expect_alive(void) {
  struct reading reading = on_probe_thread(read_state);
  EXPECT(reading.freed == 0 && quiet(reading.queried));
}

static void expect_dead(int code) {
  struct reading reading = on_probe_thread(read_state);
  EXPECT(reading.freed == code || reading.queried == code);
  EXPECT(reading.synchronized == code);
  EXPECT(workload_healthy() == code);
}

void start(void) { EXPECT(workload_open(0) == 0 && workload_healthy() == 0); }

static void no_context(void) {
  unsigned int flags;
  int active;
  EXPECT(workload_bind() == 0 && cuda_device_count() == 0);
  EXPECT(driver.cuInit(0) == 0);
  EXPECT(on_probe_thread(read_state).freed == NO_CONTEXT);
  EXPECT(driver.cuDevicePrimaryCtxGetState(0, &flags, &active) == 0 && !active);
}

static void refusals(void) {
  CUcontext context;
  EXPECT(workload_bind() == 0 && driver.cuInit(0) == 0);
  EXPECT(driver.cuCtxSynchronize() == ERROR_INVALID_CONTEXT);
  EXPECT(driver.cuCtxPopCurrent_v2(&context) == ERROR_INVALID_CONTEXT);
  EXPECT(driver.cuDevicePrimaryCtxRelease_v2(0) == ERROR_INVALID_CONTEXT);
}

static void healthy(void) {
  start();
  expect_alive();
  EXPECT(workload_healthy() == 0);
}

static int fault(const char *kernel) {
  start();
  EXPECT(workload_launch(kernel, BAD_ADDRESS) == 0);
  int code = driver.cuCtxSynchronize();
  expect_dead(code);
  return code;
}

static void illegal_address(void) { EXPECT(fault("write_to") == ERROR_ILLEGAL_ADDRESS); }

// Which sticky code a trap gives is not documented.
static void trap(void) {
  int code = fault("run_trap");
  EXPECT(code >= 714 && code <= ERROR_LAUNCH_FAILED);
}

static void failed_assert(void) { EXPECT(fault("fail_assert") == ERROR_ASSERT); }

static void unreturned_fault(void) {
  start();
  EXPECT(workload_launch("write_to", BAD_ADDRESS) == 0);
  // Any call that could tell when the kernel has faulted would spoil the case.
  usleep(250000);
  expect_dead(ERROR_ILLEGAL_ADDRESS);
}

static void out_of_memory(void) {
  start();
  EXPECT(driver.cuMemAlloc_v2(&buffer, 1ULL << 44) == ERROR_OUT_OF_MEMORY);
  expect_alive();
}

static void graph_capture(void) {
  CUstream stream;
  CUgraph graph;
  start();
  EXPECT(driver.cuStreamCreate(&stream, STREAM_NON_BLOCKING) == 0);
  EXPECT(driver.cuStreamBeginCapture_v2(stream, CAPTURE_MODE_GLOBAL) == 0);
  expect_alive();
  EXPECT(driver.cuStreamEndCapture(stream, &graph) == 0);
}

static void *read_repeatedly(void *result) {
  struct reading *reading = result;
  double total = 0;
  for (int i = 0; i < COST_SAMPLES; i++) {
    read_state(reading);
    EXPECT(reading->freed == 0 && quiet(reading->queried));
    total += reading->micros;
  }
  reading->micros = total / COST_SAMPLES;
  return NULL;
}

static void busy_kernel(void) {
  start();
  EXPECT(workload_launch("spin_for", 1500000000) == 0);
  on_probe_thread(read_repeatedly);
  // Still running, so no probe waited for it.
  EXPECT(driver.cuStreamQuery(NULL) == ERROR_NOT_READY);
  EXPECT(driver.cuCtxSynchronize() == 0);
}

static atomic_bool launching = true;
static atomic_long launches;

static void *launch_repeatedly(void *function) {
  unsigned long long nanos = 1000;
  EXPECT(workload_open(0) == 0);
  while (launching) {
    EXPECT(driver.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&nanos}, NULL) == 0);
    if (++launches % 64 == 0) EXPECT(driver.cuCtxSynchronize() == 0);
  }
  return NULL;
}

// What verifying a task's result costs while other tasks keep the driver's locks busy.
static void beside_launches(void) {
  pthread_t threads[LAUNCHERS];
  CUfunction function;
  start();
  EXPECT(workload_function("spin_for", &function) == 0);
  for (int i = 0; i < LAUNCHERS; i++) {
    EXPECT(pthread_create(&threads[i], NULL, launch_repeatedly, function) == 0);
  }
  while (launches < 1000) sched_yield();
  on_probe_thread(read_repeatedly);
  launching = false;
  for (int i = 0; i < LAUNCHERS; i++) pthread_join(threads[i], NULL);
  printf("  that is the mean of %d probes, beside %d threads launching kernels\n", COST_SAMPLES,
         LAUNCHERS);
}

static atomic_bool waiting;

static int synchronise(void) { return driver.cuCtxSynchronize(); }

static int copy_to_pageable_memory(void) { return driver.cuMemcpyDtoH_v2((char[256]){0}, buffer, 256); }

static int free_memory(void) { return driver.cuMemFree_v2(buffer); }

static void *wait_in(void *call) {
  EXPECT(workload_open(0) == 0 && workload_launch("spin_for", 1500000000) == 0);
  waiting = true;
  EXPECT(((int (*)(void))call)() == 0);
  return NULL;
}

// A call that waits for a kernel may hold a lock in the driver. The probe may wait, but not err.
static void beside(int (*call)(void)) {
  pthread_t thread;
  start();
  EXPECT(driver.cuMemAlloc_v2(&buffer, 256) == 0);
  EXPECT(pthread_create(&thread, NULL, wait_in, call) == 0);
  while (!waiting) sched_yield();
  // No call says that another thread is inside the driver.
  usleep(200000);
  struct reading reading = on_probe_thread(read_state);
  EXPECT(reading.freed == 0 && quiet(reading.queried));
  puts(reading.micros > 5e5 ? "  the probe WAITED for that call" : "  the probe did not wait for that call");
  pthread_join(thread, NULL);
}

static void beside_a_synchronise(void) { beside(synchronise); }
static void beside_a_pageable_copy(void) { beside(copy_to_pageable_memory); }
static void beside_a_free(void) { beside(free_memory); }

// As a Python worker's child might: it swallows a fault, and goes on living.
static int fault_and_stay(void) {
  start();
  EXPECT(workload_launch("write_to", BAD_ADDRESS) == 0);
  alarm(CASE_SECONDS);
  return pause();
}

// Only the driver's call at cuInit starts the child's watcher, and only its timer probes.
static void fault_in_a_child(bool spawned) {
  char path[4200];
  const char *home = getenv("SPARK_GPU_GUARD_HOME");
  // This process stands in for the executor.
  snprintf(path, sizeof path, "%s/records", home);
  EXPECT(truncate(path, 0) == 0 && truncate(path, sizeof *table) == 0 && records_open(home));
  table->interval = 250;
  table->probe_timeout = 2000;
  table->sticky[0] = ERROR_ILLEGAL_ADDRESS;
  lock_for_life(&table->executor_alive);
  snprintf(path, sizeof path, "%s/watcher.so", home);
  setenv("CUDA_INJECTION64_PATH", path, true);
  pid_t child = fork();
  if (child == 0 && spawned) execl("/proc/self/exe", "conformance", "child", NULL);
  if (child == 0) _exit(fault_and_stay());
  while (!table->records[0].faulted && !waitpid(child, NULL, WNOHANG)) usleep(1000);
  enum answer answer = watcher_ask_family(UNDER_THE_JVM, 0);
  kill(child, SIGKILL);
  EXPECT(answer == FAULT && table->records[0].code == ERROR_ILLEGAL_ADDRESS && strstr(table->records[0].gpus, "gpu.0="));
  // The child's fault is its own.
  unsetenv("CUDA_INJECTION64_PATH");
  healthy();
}

static void forked_child(void) { fault_in_a_child(false); }
static void spawned_child(void) { fault_in_a_child(true); }

static pthread_t logging_thread;
static atomic_int logged_code;
static atomic_bool holds_calls;

static void on_sticky(int code, const char *function) {
  if (!code) {
    puts("  the log has \"Sticky error detected\"");
    return;
  }
  printf("  the log has %d from %s\n", code, function);
  logging_thread = pthread_self();
  logged_code = code;
  while (holds_calls) pause();
}

static void ignore(void) {}

static void listen_to_the_log(void) {
  static const struct log_listener listener = {{ERROR_ILLEGAL_ADDRESS}, {0}, on_sticky, ignore};
  EXPECT(workload_bind() == 0);
  if (!driver.cuLogsRegisterCallback) {
    puts("  skipped: this driver is older than CUDA 12.9, and has no error log");
    _exit(0);
  }
  driver_log_start(&listener, false);
  EXPECT(driver_log_state() == LOG_COMPLETE);
}

static void *fault_and_copy(__attribute__((unused)) void *argument) {
  EXPECT(driver.cuMemAlloc_v2(&buffer, 256) == 0 && workload_launch("write_to", BAD_ADDRESS) == 0);
  EXPECT(copy_to_pageable_memory() == ERROR_ILLEGAL_ADDRESS);
  EXPECT(logged_code == ERROR_ILLEGAL_ADDRESS && pthread_equal(logging_thread, pthread_self()));
  return NULL;
}

static void log_on_the_calling_thread(void) {
  listen_to_the_log();
  start();
  EXPECT(!logged_code);
  fault_and_copy(NULL);
}

static void log_of_a_popped_context(void) {
  CUcontext context;
  listen_to_the_log();
  EXPECT(driver.cuInit(0) == 0 && driver.cuCtxCreate_v4(&context, NULL, 0, 0) == 0);
  EXPECT(driver.cuCtxPopCurrent_v2(&context) == 0 && driver.cuCtxPushCurrent_v2(context) == 0);
  fault_and_copy(NULL);
  EXPECT(driver.cuCtxPopCurrent_v2(&context) == 0);
  // The probe can't see that context, which is why the log is needed.
  on_probe_thread(read_state);
}

static void *start_and_fault(void *argument) {
  start();
  return fault_and_copy(argument);
}

static atomic_bool probed;

static void *probe_once(void *reading) {
  read_state(reading);
  probed = true;
  return NULL;
}

// The case passes if its process ends, which it does by _exit.
static void exit_while_a_thread_is_held(void) {
  static struct reading reading;
  pthread_t thread;
  listen_to_the_log();
  holds_calls = true;
  EXPECT(pthread_create(&thread, NULL, start_and_fault, NULL) == 0);
  while (!logged_code) sched_yield();
  EXPECT(pthread_create(&thread, NULL, probe_once, &reading) == 0);
  for (int millis = 0; millis < 2000 && !probed; millis++) usleep(1000);
  puts(probed ? "  the probe answered beside the held call" : "  the probe WAITED for the held call");
}

static void name_the_driver(void) {
  char name[96];
  int code = workload_open(0);
  if (code) {
    printf("No usable CUDA driver and GPU here (code %d).\n", code);
    _exit(SKIPPED);
  }
  EXPECT(cuda_device_count() > 0 && cuda_device_text(0, CUDA_NAME, name, sizeof name));
  printf("Device 0: %s (%s driver)\n", name, driver.simulated_control ? "simulated" : "real");
}

static bool passes(void (*test)(void)) {
  int status;
  pid_t child = fork();
  if (child == 0) {
    alarm(CASE_SECONDS);
    test();
    _exit(0);
  }
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

int main(int count, __attribute__((unused)) char **arguments) {
  if (count > 1) return fault_and_stay();
  static const struct named_case cases[] = {CASE(no_context), CASE(refusals), CASE(healthy), CASE(illegal_address),
               CASE(unreturned_fault), CASE(trap), CASE(failed_assert), CASE(out_of_memory),
               CASE(graph_capture), CASE(busy_kernel), CASE(beside_launches),
               CASE(beside_a_synchronise), CASE(beside_a_pageable_copy), CASE(beside_a_free),
               CASE(forked_child), CASE(spawned_child), CASE(log_on_the_calling_thread),
               CASE(log_of_a_popped_context), CASE(exit_while_a_thread_is_held)};
  int total = sizeof cases / sizeof *cases, passed = 0;
  setvbuf(stdout, NULL, _IONBF, 0);
  if (!passes(name_the_driver)) return SKIPPED;
  for (int i = 0; i < total; i++) {
    printf("%s\n", cases[i].name);
    passed += passes(cases[i].run) || (puts("  FAILED"), false);
  }
  for (const struct named_case *question = OPEN_QUESTIONS; question->name; question++) {
    printf("Open question: %s\n", question->name);
    if (!passes(question->run)) puts("  its process ended before it had the whole answer");
  }
  printf("%d passed, %d failed\n", passed, total - passed);
  return passed != total;
}
