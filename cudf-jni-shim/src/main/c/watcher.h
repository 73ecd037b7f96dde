// Watches the CUDA contexts of a Python worker, or of any other process under the executor. It is a native
// thread, so it goes on while a library holds Python's lock. Any process can ask it for a probe.
//
// Under the executor's directory, "watch" has the times and the sticky codes, "watched/WORKER.PID"
// is shared with those who ask, and "inbox/WORKER.PID.KIND" tells the executor what was found.
#pragma once

#include <stdbool.h>

#include "cuda_state.h"

// Answers other than a dead context's code. They are shared with Watchers.java and gpu_guard_probe.py.
enum { WATCHER_ALIVE = 0, WATCHER_GONE = -1, WATCHER_SILENT = -2 };

#pragma GCC visibility push(default)

// The CUDA driver calls this from cuInit, in the library that CUDA_INJECTION64_PATH names.
int InitializeInjection(void);

// Reads the settings. Call it first, unless SPARK_GPU_GUARD_HOME names the directory.
bool watcher_configure(const char *home);

// For where the driver has not called. It does nothing unless the process has loaded the driver.
void watcher_start_if_loaded(void);

// Has a probe begin after this call. In the asker's own process, its thread's context is included.
int watcher_ask(const char *name);

// Probes for the last time, before this process ends. A child whose context is dead then waits for
// the executor to end it, so that nobody takes its output for that of a process that succeeded.
void watcher_leave(void);

// In jvm_log.c. Returns false unless a JVM has loaded this copy of the library.
bool jvm_log_start(bool inside_cu_init);

#pragma GCC visibility pop
