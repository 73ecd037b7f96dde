// The signal handlers of a process that has started CUDA. No other process gets any.
#pragma once

#include <stdbool.h>

// Has a crash noted in the process's record. The process then dies as it would have. Call it now and
// then, because Python's faulthandler puts back the handlers that it found.
void signals_note_crashes(void);

// Unless the process handles SIGTERM itself, and so leaves through its exit handlers.
void signals_probe_before_sigterm(void);

// Starts a detached thread that takes none of the process's signals.
bool signals_start_thread(void *(*work)(void *), void *argument);
