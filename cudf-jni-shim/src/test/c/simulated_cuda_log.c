// The simulated driver's error log. With SIMULATED_CUDA_LOG=off there is none, as before CUDA 12.9.
// With "late" its lines come on another thread, and with "reworded" in another form.
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "simulated_cuda.h"

enum { MAX_CALLBACKS = 8 };

static struct {
  _Atomic CUlogsCallback function;
  void *data;
} callbacks[MAX_CALLBACKS];
static int registered;
// As NVIDIA's driver does, this one holds a lock while it calls a callback. bin/check real-driver shows that.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void log_after_fork(void) { lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER; }

static bool log_is(const char *kind) {
  const char *setting = getenv("SIMULATED_CUDA_LOG");
  return setting && !strcmp(setting, kind);
}

CUresult cuLogsRegisterCallback(CUlogsCallback function, void *data, CUlogsCallbackHandle *handle) {
  if (log_is("off")) return ERROR_NOT_SUPPORTED;
  pthread_mutex_lock(&lock);
  int place = registered++;
  pthread_mutex_unlock(&lock);
  if (place >= MAX_CALLBACKS) return ERROR_OUT_OF_MEMORY;
  callbacks[place].data = data;
  callbacks[place].function = function;
  if (handle) *handle = (CUlogsCallbackHandle)&callbacks[place];
  return 0;
}

static void *deliver(void *line) {
  pthread_mutex_lock(&lock);
  for (int i = 0; i < MAX_CALLBACKS; i++) {
    if (callbacks[i].function) callbacks[i].function(callbacks[i].data, 0, line, strlen(line));
  }
  pthread_mutex_unlock(&lock);
  return NULL;
}

void simulated_log(const char *line) {
  pthread_t thread;
  if (!log_is("late")) {
    deliver((void *)line);
  } else if (!pthread_create(&thread, NULL, deliver, (void *)line)) {
    pthread_join(thread, NULL);
  }
}

void log_failure(const char *function, CUresult code) {
  char line[160];
  const char *name;
  cuGetErrorName(code, &name);
  snprintf(line, sizeof line, log_is("reworded") ? "Error %d (%s) in %s" : "Returning %d (%s) from %s",
           code, name, function);
  simulated_log(line);
}

// Only the refusal is simulated. NVIDIA's driver logs two lines for it.
CUresult cuLogsDumpToMemory(UNUSED CUlogIterator *from, UNUSED char *buffer, UNUSED size_t *size,
                            UNUSED unsigned int flags) {
  simulated_log("buffer cannot be NULL");
  log_failure(__func__, ERROR_INVALID_VALUE);
  return ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult code, const char **name) {
  *name = code == 0                       ? "CUDA_SUCCESS"
          : code == ERROR_INVALID_VALUE   ? "CUDA_ERROR_INVALID_VALUE"
          : code == ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS"
                                          : code == ERROR_ECC_UNCORRECTABLE ? "CUDA_ERROR_ECC_UNCORRECTABLE"
                                          : "CUDA_ERROR_SIMULATED";
  return 0;
}
