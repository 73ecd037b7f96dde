// What the watcher does in a process that runs Python. In any other process these do nothing.
#pragma once

#include <stdbool.h>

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
