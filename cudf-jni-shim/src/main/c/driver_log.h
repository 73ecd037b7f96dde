// Tells which CUDA errors are sticky. It hears of each failing call from the driver's error log, before
// that call returns, and it has the steps of the probe, for the JVM and for every other process.
#pragma once

#include "cuda_state.h"

enum { MAX_CODES = 64, FUNCTION_SIZE = 64 };

// These numbers are shared with DriverLog.java.
enum log_state {
  LOG_UNTRIED,   // the process has not loaded the driver, or nobody has asked to listen
  LOG_MISSING,   // the driver has no log, or its log failed the test at start
  LOG_PARTIAL,   // it works, but a failing call may have returned: see driver_log_start
  LOG_COMPLETE,  // every call that failed with a sticky code has gone to on_sticky
  LOG_NO_CODE,   // "Sticky error detected" has had no "Returning" line. If that lasts, the call got away
};

// These numbers are shared with Cuda.java.
enum confirmation { DISPROVED, CONFIRMED, CONFIRMED_BUT_NOT_LOGGED };

struct log_listener {
  // Both lists end with 0. A doubtful code is sticky only if the probe confirms it.
  int sticky[MAX_CODES], doubtful[MAX_CODES];
  // Both run inside the failing call, on its thread, and must call no CUDA function. The driver
  // holds a lock meanwhile, so a call that never returns from here blocks every later failing call.
  // For "Sticky error detected" the code is 0, and the same call usually comes again with its code.
  void (*on_sticky)(int code, const char *function);
  void (*wake_probe)(void);
};

// Registers the callback and tests it, if the driver is loaded. Later calls cost next to nothing.
// The log is only partial if CUDA had started before this, or once it has shown a doubtful code.
void driver_log_start(const struct log_listener *listener, bool inside_cu_init);

enum log_state driver_log_state(void);

// Waits for no kernel. Returns a code that may be sticky, or else 0 or NO_CONTEXT.
int probe_context(const struct log_listener *codes, int ordinal, CUcontext context);

// Synchronises, so call it only after probe_context has returned a code.
enum confirmation confirm_fault(const struct log_listener *codes, int ordinal, CUcontext context);

long long now_millis(void);
