// Leaves a file if this process dies of a crash. Nobody else learns a Python worker's signal.
#pragma once

// The file will hold the note as it is by then, and "signal=N".
void crash_notice_prepare(const char *path, const char *note);
void crash_notice_cancel(void);
