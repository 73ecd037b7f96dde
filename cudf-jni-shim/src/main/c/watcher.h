// Watches the CUDA contexts of a process under the executor, and keeps its record up to date. It is a
// native thread, so it goes on while a library holds Python's lock. It starts when CUDA does.
#pragma once

#include "records.h"

// These numbers are shared with ProcessRecords.java.
enum answer { NO_FAULT, BLOCKED, FAULT };

// Has each process of this family probe now. BLOCKED means that a probe is overdue, and that the
// process has no error log which would have held a failing call.
enum answer watcher_ask_family(long long worker, long long batch);

// The same for one process.
enum answer watcher_ask(struct record *record);

// The context of the thread that has asked its own watcher, if it is not a primary one.
extern _Atomic(CUcontext) askers_context;

// For where a profiler has taken the driver's hook.
void watcher_start_if_cuda_has(void);

// The executor ends a process that has met a fault. Until then, the calling thread does nothing more.
_Noreturn void watcher_await_the_end(void);

// In signals.c.

// Has a crash noted in the process's record. The process then dies as it would have. Call it now and
// then, because Python's faulthandler puts back the handlers that it found.
void signals_note_crashes(void);

// Unless the process handles SIGTERM itself, and so leaves through its exit handlers.
void signals_probe_before_sigterm(void);

// Starts a detached thread that takes none of the process's signals.
bool signals_start_thread(void *(*work)(void *), void *argument);

// In python.c. In a process that runs no Python, these do nothing.

bool runs_python(void);

// Call inside a call that is being held. Leaves its Python stack in the process's file of detail.
void python_describe_the_call(void);

// Holds the main thread when it next runs Python, in case a failing call gets away.
void python_hold_the_main_thread(void);

// Leaves every thread's stack in that file. The last stacks are read without the interpreter's lock,
// which can crash the process, so they are only for one that is about to be ended.
void python_show_stacks(bool last);

// Has atexit and os._exit probe first.
void python_probe_before_exit(void);

#pragma GCC visibility push(default)

// The CUDA driver calls this from cuInit, in the library that CUDA_INJECTION64_PATH names.
int InitializeInjection(void);

// Probes for the last time, before this process ends. One whose context is dead then waits for the
// executor, so that nobody takes its output for that of a process that succeeded.
void watcher_leave(void);

// In jvm_log.c. Returns false unless a JVM has loaded this copy of the library.
bool jvm_log_start(bool inside_cu_init);

#pragma GCC visibility pop
