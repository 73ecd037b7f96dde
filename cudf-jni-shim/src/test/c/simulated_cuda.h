// What the files of the simulated libcuda.so.1 share.
#pragma once

#include "workload_api.h"

#define UNUSED __attribute__((unused))
#define DECLARE(name, parameters) CUresult name parameters;
CUDA_FUNCTIONS(DECLARE)

CUresult cuGetErrorName(CUresult code, const char **name);
void log_failure(const char *function, CUresult code);
void log_after_fork(void);

// Passes any line to the log's callbacks.
void simulated_log(const char *line);
