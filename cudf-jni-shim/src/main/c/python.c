// What the watcher does in a process that runs Python.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "watcher.h"

// Calls a function of Python's C API by its name, so that the shim links against no Python.
#define PYTHON(type, name, ...) ((type(*)())dlsym(RTLD_DEFAULT, #name))(__VA_ARGS__)

bool runs_python(void) {
  return dlsym(RTLD_DEFAULT, "Py_IsInitialized") && getenv("SPARK_GPU_GUARD_HOME") && PYTHON(int, Py_IsInitialized);
}

// Runs a function of inside_a_process.py. The file is read by its path, since PEX drops PYTHONPATH.
// Python calls this as a pending call too, and takes the 0 for success.
static int run(void *function) {
  char path[PATH_MAX], script[8192];
  struct record *own = own_record();
  snprintf(path, sizeof path, "%s/inside_a_process.py", getenv("SPARK_GPU_GUARD_HOME"));
  FILE *file = own ? fopen(path, "re") : NULL;
  if (!file) return 0;
  size_t size = fread(script, 1, sizeof script - 100, file);
  fclose(file);
  sprintf(script + size, "%s(%lld)\n", (const char *)function, (long long)own->serial);
  int state = PYTHON(int, PyGILState_Ensure);
  void *names = PYTHON(void *, PyDict_New);
  // 257 is Py_file_input.
  PYTHON(void, Py_DecRef, PYTHON(void *, PyRun_StringFlags, script, 257, names, names, NULL));
  PYTHON(void, PyErr_Clear);
  PYTHON(void, Py_DecRef, names);
  PYTHON(void, PyGILState_Release, state);
  return 0;
}

// Python calls the function on its main thread, between two steps of that thread's code.
static void soon(int (*function)(void *), void *argument) {
  if (runs_python()) PYTHON(int, Py_AddPendingCall, function, argument);
}

void python_describe_the_call(void) {
  if (runs_python()) run("describe_the_call");
}

static int hold_unless_the_call_is(__attribute__((unused)) void *unused) {
  struct record *own = own_record();
  if (own && !own->function[0]) {
    PYTHON(void *, PyEval_SaveThread);
    watcher_await_the_end();
  }
  return 0;
}

void python_hold_the_main_thread(void) { soon(hold_unless_the_call_is, NULL); }

void python_probe_before_exit(void) { soon(run, "probe_before_exit"); }

static void *real_exit;

static void *leave_and_exit(__attribute__((unused)) void *module, void *arguments, void *keywords) {
  void *thread = PYTHON(void *, PyEval_SaveThread);
  watcher_leave();
  PYTHON(void, PyEval_RestoreThread, thread);
  return PYTHON(void *, PyObject_Call, real_exit, arguments, keywords);
}

// Returns a built-in function that probes, and then calls os._exit. Call with the interpreter's lock.
__attribute__((visibility("default"))) void *python_wrap_exit(void *posix, void *function) {
  // A PyMethodDef, whose flags are METH_VARARGS | METH_KEYWORDS.
  static struct {
    const char *name;
    void *(*call)(void *, void *, void *);
    int flags;
    const char *doc;
  } method = {"_exit", leave_and_exit, 3,
              "_exit($module, /, status)\n--\n\nExit to the system with specified status, without normal exit processing."};
  PYTHON(void, Py_IncRef, real_exit = function);
  return PYTHON(void *, PyCFunction_NewEx, &method, posix, PYTHON(void *, PyModule_GetNameObject, posix));
}

static atomic_bool counting, showing;

static int count_a_step(void *own) {
  if (own == own_record()) ((struct record *)own)->python_steps++;
  counting = false;
  return 0;
}

static void *show_stacks(void *unused) {
  run("show_stacks");
  showing = false;
  return unused;
}

static void show_last_stacks(struct record *own) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%lld.detail", getenv("SPARK_GPU_GUARD_HOME"), (long long)own->serial);
  // Python 3.11 and 3.12 export this, but 3.10 and 3.13 do not.
  int file = dlsym(RTLD_DEFAULT, "_Py_DumpTracebackThreads") ? open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600) : -1;
  if (file >= 0) PYTHON(void *, _Py_DumpTracebackThreads, file, NULL, NULL, 0);
  close(file);
  own->has_left_its_detail = true;
}

void python_show_stacks(bool last) {
  if (!runs_python()) {
    return;
  } else if (last) {
    show_last_stacks(own_record());
    return;
  }
  if (!atomic_exchange(&counting, true)) soon(count_a_step, own_record());
  // On a thread of its own, since a native call may keep the interpreter's lock for ever.
  if (!atomic_exchange(&showing, true) && !signals_start_thread(show_stacks, NULL)) showing = false;
}
