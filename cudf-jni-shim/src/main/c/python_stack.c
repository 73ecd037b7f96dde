#define _GNU_SOURCE
#include "python_stack.h"

#include <dlfcn.h>
#include <stdio.h>

void python_stack_report(const char *process, const char *function, int code) {
  int (*is_running)(void) = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
  int (*lock)(void) = dlsym(RTLD_DEFAULT, "PyGILState_Ensure");
  void (*unlock)(int) = dlsym(RTLD_DEFAULT, "PyGILState_Release");
  int (*run)(const char *) = dlsym(RTLD_DEFAULT, "PyRun_SimpleString");
  if (!is_running || !lock || !unlock || !run || !is_running()) return;
  // The script is read by its path, since PEX and "python -E" drop PYTHONPATH. A collection is
  // ruled out first, because a finaliser could call CUDA.
  char script[512];
  snprintf(script, sizeof script,
           "__import__('gc').disable()\n"
           "exec(open(__import__('os').environ['SPARK_GPU_GUARD_HOME'] + '/gpu_guard_held.py').read(),"
           " {'PROCESS': '%s', 'FUNCTION': '%s', 'CODE': %d})",
           process, function, code);
  int state = lock();
  run(script);
  unlock(state);
}
