// Reads the state of CUDA contexts that already exist. Never loads the driver or makes a context.
#pragma once

#include <stdbool.h>

#include "cuda_api.h"

// These numbers are shared with Cuda.java.
enum { NO_CONTEXT = -1 };
// STEP_FIND only asks whether a primary context exists. That can't fail, so no held call blocks it.
enum cuda_step { STEP_FREE_NOTHING, STEP_QUERY_STREAM, STEP_SYNCHRONIZE, STEP_FIND };
enum cuda_text { CUDA_UUID, CUDA_NAME, CUDA_PCI_BUS_ID };

// False only if the process has not loaded the driver. It never blocks, and is quick.
bool cuda_may_be_loaded(void);

// Exact, and waits for any library that another thread is loading.
bool cuda_is_loaded(void);

// 0 unless the process has loaded and initialised the driver.
int cuda_device_count(void);

// Why a loaded driver has not started, or 0. The one call that may initialise it.
int cuda_start_error(void);

// Takes the step in that context or, if it is NULL, in that device's primary one. Returns the first
// code other than success that the driver gave, or NO_CONTEXT.
int cuda_call(int ordinal, CUcontext context, enum cuda_step step);

// The calling thread's context, unless it is a green one, or a primary one that has been looked at.
CUcontext cuda_own_context(void);

bool cuda_device_text(int ordinal, enum cuda_text which, char *text, int size);

bool cuda_has_started(void);

// True on a thread that is inside one of this file's calls to the driver.
bool cuda_call_is_ours(void);

// False if the driver is not loaded, or has no error log.
bool cuda_log_listen(CUlogsCallback callback);

// Makes a harmless call to cuLogsDumpToMemory that fails with ERROR_INVALID_VALUE.
void cuda_log_an_error(void);
