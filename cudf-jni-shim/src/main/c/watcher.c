#define _GNU_SOURCE
#include "watcher.h"

#include <dlfcn.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// How long a failing call waits for the executor to stop whatever uses this process's output.
enum { STOP_USERS_MILLIS = 300, POLL_MILLIS = 20 };

// Stays set in the child of a fork, which can't use the CUDA that its parent has started.
static atomic_bool started;
static atomic_bool leaving;
static struct log_listener listener;
_Atomic(CUcontext) askers_context;

// The second call is for the first process of a PID namespace, which can't kill itself.
static _Noreturn void die(void) {
  kill(getpid(), SIGKILL);
  _exit(EXIT_FAILURE);
}

_Noreturn void watcher_await_the_end(void) {
  struct record *own = own_record();
  long long deadline = now_millis() + table->confirm_timeout;
  while (holds() && now_millis() < deadline && !(own && own->order == END)) usleep(POLL_MILLIS * 1000);
  die();
}

// Names each GPU that has a context. None of these calls can fail, so a held call blocks none of them.
static void note_gpus(struct record *own) {
  static unsigned long long noted;
  bool had_faulted = own->faulted;
  for (int ordinal = 0, count = cuda_device_count(); ordinal < count && ordinal < 64; ordinal++) {
    if (noted >> ordinal & 1 || cuda_call(ordinal, NULL, STEP_FIND)) continue;
    char key[16], parts[3][64] = {"", "", ""}, text[200];
    for (int which = CUDA_UUID; which <= CUDA_PCI_BUS_ID; which++) {
      cuda_device_text(ordinal, which, parts[which], sizeof parts[which]);
    }
    // Where CUDA_VISIBLE_DEVICES has renumbered the devices, the number is no address of Spark's.
    snprintf(key, sizeof key, "gpu.%d", ordinal);
    int length = snprintf(text, sizeof text, "%s|%s|%s|%s", parts[CUDA_UUID], parts[CUDA_PCI_BUS_ID],
                          getenv("CUDA_VISIBLE_DEVICES") ? "" : "+", parts[CUDA_NAME]);
    add_line(own->gpus, key, text, length);
    noted |= 1ULL << ordinal;
    wake_executor();
  }
  if (noted || had_faulted) own->has_looked_for_gpus = true;
}

// Returns a confirmed code, or 0.
static int examine(struct record *own, int ordinal, CUcontext context) {
  int code = probe_context(&listener, ordinal, context);
  if (code <= 0) return 0;
  own->unconfirmed_code = code;
  if (confirm_fault(&listener, ordinal, context) == DISPROVED) code = 0;
  if (code && !context) own->device = ordinal;
  if (!own->faulted) own->was_asked = own->asked != own->answered;
  if (code) declare_fault(own, code);
  own->unconfirmed_code = 0;
  return code;
}

static void probe(struct record *own) {
  CUcontext context = atomic_exchange(&askers_context, NULL);
  bool had_faulted = own->faulted;
  note_gpus(own);
  // A held call has the driver's lock, and this thread must stay free to take the executor's order.
  if (own->code && holds()) return;
  int code = context ? examine(own, -1, context) : 0;
  for (int ordinal = 0; !code && ordinal < cuda_device_count(); ordinal++) code = examine(own, ordinal, NULL);
  // Under action=log a process outlives its fault, which shows whether ending it was needed.
  if (had_faulted && !code && own->gpus[0]) own->works_again = true;
}

static void *watch(void *ready) {
  struct record *own = records_join();
  pthread_setname_np(pthread_self(), "gpu-guard");
  if (own) {
    memcpy(listener.sticky, table->sticky, sizeof listener.sticky);
    memcpy(listener.doubtful, table->doubtful, sizeof listener.doubtful);
    own->is_watched = true;
  }
  sem_post(ready);
  // This thread never returns while it has a record, because its end would read as the process's.
  while (own) {
    await_change(&own->asked, own->answered, is_held(&table->executor_alive) ? table->interval : 0);
    unsigned int asked = own->asked;
    enum order order = own->order;
    if (order == END) die();
    if (order >= SHOW_STACKS && atomic_compare_exchange_strong(&own->order, &order, NO_ORDER)) {
      python_show_stacks(order == SHOW_LAST_STACKS);
    }
    own->probing_since = now_millis();
    if (!leaving) probe(own);
    if (!leaving) signals_note_crashes();
    own->probing_since = own->result_waits_since = 0;
    own->answered = asked;
    wake_waiters(&own->answered);
  }
  return NULL;
}

static void wake_probe(void) {
  struct record *own = own_record();
  if (!own) return;
  own->log_state = driver_log_state();
  ask_for_a_probe(own);
}

// With no code yet, the call has to go on in order to log one, and may get away instead.
static void before_the_code(struct record *own) {
  long long deadline = now_millis() + STOP_USERS_MILLIS;
  while (!own->batch && own->order == NO_ORDER && now_millis() < deadline) usleep(1000);
  python_hold_the_main_thread();
}

static void on_sticky(int code, const char *function) {
  struct record *own = own_record();
  if (!own || leaving) return;
  if (!own->function[0]) strcpy(own->function, function);
  own->log_state = driver_log_state();
  declare_fault(own, code);
  ask_for_a_probe(own);
  if (!holds()) return;
  if (!code) {
    before_the_code(own);
    return;
  }
  python_describe_the_call();
  own->has_left_its_detail = true;
  wake_executor();
  watcher_await_the_end();
}

static void start(bool inside_cu_init) {
  sem_t ready;
  if (atomic_exchange(&started, true) || sem_init(&ready, 0, 0) || !signals_start_thread(watch, &ready)) return;
  while (sem_wait(&ready)) {
  }
  struct record *own = own_record();
  if (!own) return;
  listener.on_sticky = on_sticky;
  listener.wake_probe = wake_probe;
  if (table->uses_log) driver_log_start(&listener, inside_cu_init);
  own->log_state = driver_log_state();
  own->runs_python = runs_python();
  signals_note_crashes();
  atexit(watcher_leave);
  // With no log, a process can answer from a dead context and be gone before the timer has looked.
  if (own->log_state != LOG_COMPLETE) {
    signals_probe_before_sigterm();
    python_probe_before_exit();
  }
  wake_executor();
}

// The executor's JVM has loaded another copy of this library, which the loader finds by its soname.
static bool started_in_the_jvm(void) {
  void *first = dlopen("libgpuguard.so", RTLD_LAZY | RTLD_NOLOAD);
  bool (*start_there)(bool) = first ? dlsym(first, "jvm_log_start") : NULL;
  return start_there && start_there(true);
}

int InitializeInjection(void) {
  const char *home = getenv("SPARK_GPU_GUARD_HOME");
  if (!started_in_the_jvm() && home && *home) start(true);
  return 1;
}

void watcher_start_if_cuda_has(void) {
  if (!started && cuda_has_started()) start(false);
}

void watcher_leave(void) {
  struct record *own = own_record();
  if (!own || !own->is_watched || leaving) return;
  if (watcher_ask(own) == FAULT && holds()) {
    own->has_left_its_detail = true;
    watcher_await_the_end();
  }
  // No probe may meet the driver's own exit handlers, and a crash in those has harmed no result.
  leaving = true;
  own->is_watched = false;
}
