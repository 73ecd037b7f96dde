// Tells the executor which Python code made a call that is being held.
#pragma once

// Does nothing in a process that runs no Python. It may wait for Python's lock for ever.
void python_stack_report(const char *process, const char *function, int code);
