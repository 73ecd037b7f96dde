// The native methods of Workload.java.
#include <dlfcn.h>
#include <fcntl.h>
#include <jni.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "workload.h"

#define METHOD(name, ...)                                                                 \
  JNIEXPORT jint Java_io_gpuguard_simulated_Workload_##name(                              \
      __attribute__((unused)) JNIEnv *env, __attribute__((unused)) jclass type, ##__VA_ARGS__)

METHOD(open, jint ordinal) { return workload_open(ordinal); }

METHOD(openOwnContext) {
  CUcontext context;
  int code = workload_bind();
  if (!code) code = driver.cuInit(0);
  return code ? code : driver.cuCtxCreate_v4(&context, NULL, 0, 0);
}

METHOD(popContext) { return driver.cuCtxPopCurrent_v2(&(CUcontext){NULL}); }
METHOD(resetDevice, jint ordinal) { return driver.cuDevicePrimaryCtxReset_v2(ordinal); }

static void *fault(void *ordinal) {
  if (!workload_open((intptr_t)ordinal)) workload_launch("write_to", BAD_ADDRESS);
  return (void *)(intptr_t)driver.cuCtxSynchronize();
}

METHOD(faultOnANativeThread, jint ordinal) {
  pthread_t thread;
  void *code;
  if (pthread_create(&thread, NULL, fault, (void *)(intptr_t)ordinal)) return -1;
  return pthread_join(thread, &code) ? -1 : (intptr_t)code;
}

METHOD(log, jstring line) {
  void (*log)(const char *) = dlsym(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), "simulated_log");
  const char *text = (*env)->GetStringUTFChars(env, line, NULL);
  log(text);
  (*env)->ReleaseStringUTFChars(env, line, text);
  return 0;
}

METHOD(compute) { return workload_healthy(); }

METHOD(launchIllegalWrite) { return workload_launch("write_to", BAD_ADDRESS); }

METHOD(launchLongKernel, jlong millis) { return workload_launch("spin_for", millis * 1000000); }

METHOD(synchronize) { return driver.cuCtxSynchronize(); }

METHOD(control, jint control, jint value) {
  // Never let a test believe that it has steered a real driver.
  if (workload_bind() || !driver.simulated_control) abort();
  return driver.simulated_control(control, value);
}

METHOD(printClue) { return printf("a clue from printf"); }

static int *volatile nowhere;

METHOD(crash) { return *nowhere; }

static void never_return(void) {
  for (;;) pause();
}

METHOD(addStuckExitHandler) { return atexit(never_return); }

METHOD(blockOutput) {
  int ends[2];
  if (pipe(ends) || fcntl(ends[1], F_SETFL, O_NONBLOCK)) return -1;
  while (write(ends[1], "x", 1) == 1) {
  }
  return fcntl(ends[1], F_SETFL, 0) || dup2(ends[1], STDERR_FILENO) < 0 ||
         dup2(ends[1], STDOUT_FILENO) < 0;
}
