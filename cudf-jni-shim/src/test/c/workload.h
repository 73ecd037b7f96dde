// A small CUDA job, for whichever driver the process finds: real or simulated.
#pragma once

#include "workload_api.h"

#define WORKLOAD_POINTER(name, parameters) CUresult(*name) parameters;
extern struct driver {
  CUDA_FUNCTIONS(WORKLOAD_POINTER)
  int (*simulated_control)(enum control, int);  // null in a real driver
} driver;

enum { NO_DRIVER = -1, BAD_ADDRESS = 256 };

// Each returns a CUDA code, or NO_DRIVER.
int workload_bind(void);
int workload_open(int ordinal);  // makes the device's primary context current
int workload_function(const char *kernel, CUfunction *function);
int workload_launch(const char *kernel, unsigned long long argument);
int workload_healthy(void);
