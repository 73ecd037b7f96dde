#define _GNU_SOURCE
#include "watcher.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "crash_notice.h"
#include "driver_log.h"
#include "python_stack.h"

// How long a held call lets the probe name its GPU. The probe may be blocked behind that call.
enum { NAMING_MILLIS = 200 };
enum { POLL_MILLIS = 20, TEXT_SIZE = 96, NOTE_SIZE = 768, PATH_SIZE = PATH_MAX + 64 };

static struct {
  char home[PATH_MAX];
  long long interval, timeout, confirm_timeout;  // the last is 0 under action=log
  int executor, uses_log;
  struct log_listener log;
} settings;

// In a file, so that it outlives its process.
struct shared {
  pthread_mutex_t running;  // the watcher holds it, and the kernel lets go when that thread ends
  atomic_uint asked, answered;
  atomic_int ready, code, unconfirmed, log_state;
  atomic_llong busy_since;
  _Atomic(CUcontext) context;
  char name[32], note[NOTE_SIZE], function[FUNCTION_SIZE];
};

static struct shared *own;
static atomic_bool started, leaving;
static bool forked_from_cuda, is_child;
// A bit for each device on which a context has been seen. The last stands for a context that is
// no primary one, in a process that has no other.
static unsigned long long contexts;
static int task_tag;

static long long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000LL + time.tv_nsec / 1000000;
}

static void await_change(atomic_uint *word, unsigned int seen, long long millis) {
  struct timespec limit = {millis / 1000, millis % 1000 * 1000000};
  syscall(SYS_futex, word, FUTEX_WAIT, seen, millis ? &limit : NULL, NULL, 0);
}

static void wake(atomic_uint *word) { syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0); }

static bool reached(unsigned int count, unsigned int target) { return (int)(count - target) >= 0; }

static char *path_of(char path[PATH_SIZE], const char *folder, const char *name, const char *kind) {
  snprintf(path, PATH_SIZE, "%s/%s%.31s%s", settings.home, folder, name, kind);
  return path;
}

static bool read_codes(FILE *file, int *codes) {
  for (int i = 0; i < MAX_CODES && fscanf(file, "%d", &codes[i]) == 1; i++) {
    if (!codes[i]) return true;
  }
  return false;
}

bool watcher_configure(const char *home) {
  char path[PATH_SIZE];
  if (!home || strlen(home) >= sizeof settings.home) return false;
  strcpy(settings.home, home);
  FILE *file = fopen(path_of(path, "", "watch", ""), "re");
  if (!file) return false;
  bool read = fscanf(file, "%lld %lld %lld %d %d", &settings.interval, &settings.timeout,
                     &settings.confirm_timeout, &settings.executor, &settings.uses_log) == 5 &&
              read_codes(file, settings.log.sticky) && read_codes(file, settings.log.doubtful);
  fclose(file);
  return read;
}

static bool configured(void) {
  return settings.log.sticky[0] || watcher_configure(getenv("SPARK_GPU_GUARD_HOME"));
}

static void tell_executor(struct shared *about, const char *kind) {
  char draft[PATH_SIZE], path[PATH_SIZE];
  FILE *file = fopen(path_of(draft, "inbox/.", about->name, kind), "we");
  if (!file) return;
  fprintf(file, "%scode=%d\nfunction=%s\nlog=%d\n", about->note, about->code, about->function,
          about->log_state);
  if (!fclose(file)) rename(draft, path_of(path, "inbox/", about->name, kind));
}

static void note(const char *key, char *text, int length) {
  for (int i = 0; i < length; i++) {
    if ((unsigned char)text[i] < ' ' || text[i] == '\\') text[i] = ' ';
  }
  size_t used = strlen(own->note);
  snprintf(own->note + used, NOTE_SIZE - used, "%s=%.*s\n", key, length, text);
}

// Says which process this is, and which GPU if there is one.
static void describe(int ordinal) {
  static const char *const keys[] = {
      [CUDA_UUID] = "uuid", [CUDA_NAME] = "name", [CUDA_PCI_BUS_ID] = "pciBusId"};
  char text[2 * TEXT_SIZE] = "";
  own->note[0] = 0;
  int command = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
  ssize_t length = read(command, text, sizeof text);
  close(command);
  note("command", text, length > 0 ? length : 0);
  // Spark sets this variable for its Python workers, even those that the plugin's Python can't reach.
  if (getenv("PYTHON_WORKER_FACTORY_SECRET")) note("underPython", (char[]){"true"}, 4);
  note("taskTag", text, snprintf(text, sizeof text, "%d", task_tag));
  if (ordinal >= 0 && !getenv("CUDA_VISIBLE_DEVICES")) {
    note("device", text, snprintf(text, sizeof text, "%d", ordinal));
  }
  for (int which = CUDA_UUID; ordinal >= 0 && which <= CUDA_PCI_BUS_ID; which++) {
    if (cuda_device_text(ordinal, which, text, TEXT_SIZE)) note(keys[which], text, strlen(text));
  }
}

static bool is_sticky(int code) {
  return is_among(settings.log.sticky, code) || is_among(settings.log.doubtful, code);
}

// Tells the executor once, whichever of the probe, an asker and the driver's log comes first.
static void declare_dead(struct shared *watcher, int code) {
  if (atomic_compare_exchange_strong(&watcher->code, &(int){0}, code)) tell_executor(watcher, ".dead");
}

static int call(int ordinal, CUcontext context, enum cuda_step step) {
  return context ? cuda_call_in(context, step) : cuda_call_in_primary(ordinal, step);
}

// The steps of the executor's own probe, in Probe.java.
static void examine(int ordinal, CUcontext context) {
  int code = call(ordinal, context, STEP_FREE_NOTHING);
  if (code == NO_CONTEXT) return;
  unsigned int bit = ordinal & 63;
  if (!(contexts >> bit & 1) && (ordinal >= 0 || !contexts)) {
    char kind[16];
    contexts |= 1ULL << bit;
    describe(ordinal);
    snprintf(kind, sizeof kind, ".context%u", bit);
    tell_executor(own, kind);
  }
  if (!is_sticky(code)) code = call(ordinal, context, STEP_QUERY_STREAM);
  if (!is_sticky(code)) return;
  own->unconfirmed = code;
  describe(ordinal);
  if (is_sticky(call(ordinal, context, STEP_SYNCHRONIZE))) declare_dead(own, code);
  own->unconfirmed = 0;
}

// Only once CUDA has started: a process that has merely loaded it crashes for reasons of its own.
static void notice_crashes(void) {
  char path[PATH_SIZE];
  if (own && !leaving) crash_notice_prepare(path_of(path, "inbox/", own->name, ".crash"), own->note);
}

// Under action=log a process outlives its fault, and the trial is to show whether a halt would have been false.
static void look_for_life(void) {
  static bool told;
  int working = 0;
  for (int ordinal = 0; !told && ordinal < cuda_device_count(); ordinal++) {
    int code = call(ordinal, NULL, STEP_FREE_NOTHING);
    if (code == NO_CONTEXT) continue;
    if (code || is_sticky(call(ordinal, NULL, STEP_QUERY_STREAM))) return;
    working++;
  }
  if (working) told = true, tell_executor(own, ".works");
}

static void probe(void) {
  unsigned int asked = own->asked;
  own->busy_since = now();
  CUcontext context = atomic_exchange(&own->context, NULL);
  int devices = own->code ? 0 : cuda_device_count();
  for (int ordinal = 0; ordinal < devices && !own->code; ordinal++) examine(ordinal, NULL);
  if (context && !own->code) examine(-1, context);
  if (own->code && !settings.confirm_timeout) look_for_life();
  if (contexts) notice_crashes();
  own->busy_since = 0;
  own->answered = asked;
  wake(&own->answered);
}

static void *watch(__attribute__((unused)) void *argument) {
  pthread_mutex_lock(&own->running);
  own->ready = true;
  while (!leaving) {
    await_change(&own->asked, own->answered, settings.interval);
    if (!leaving) probe();
  }
  return NULL;
}

static struct shared *map(const char *path, int flags) {
  int file = open(path, O_RDWR | O_CLOEXEC | flags, 0600);
  bool sized = file >= 0 && (!flags || !posix_fallocate(file, 0, sizeof(struct shared)));
  void *memory =
      sized ? mmap(NULL, sizeof(struct shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
  close(file);
  return memory == MAP_FAILED ? NULL : memory;
}

static void after_fork(void) {
  // CUDA that was started before a fork can't be used after it, and its locks may be held for ever.
  forked_from_cuda = true;
  own = NULL;
  started = false;
  contexts = 0;
  crash_notice_cancel();
  driver_log_after_fork();
}

// The executor ends this process. Should the executor die first, the GPU is not kept for ever.
static _Noreturn void await_the_end(void) {
  while (!kill(settings.executor, 0) || errno == EPERM) usleep(POLL_MILLIS * 1000);
  _exit(EXIT_FAILURE);
}

static void wake_probe(void) {
  if (!own) return;
  own->log_state = driver_log_state();
  own->asked++;
  wake(&own->asked);
}

static void on_sticky(int code, const char *function) {
  static atomic_flag told = ATOMIC_FLAG_INIT;
  if (!own || leaving) return;
  if (!code) {
    own->log_state = driver_log_state();
    return;
  }
  if (!atomic_flag_test_and_set(&told)) {
    strcpy(own->function, function);
    own->log_state = driver_log_state();
    wake_probe();
    for (int i = 0; i < NAMING_MILLIS && (!own->code || own->unconfirmed); i++) usleep(1000);
    declare_dead(own, code);
    if (settings.confirm_timeout) python_stack_report(own->name, function, code);
  }
  if (settings.confirm_timeout) await_the_end();
}

static void listen_to_the_log(bool inside_cu_init) {
  if (!own || !settings.uses_log) return;
  settings.log.on_sticky = on_sticky;
  settings.log.wake_probe = wake_probe;
  driver_log_start(&settings.log, inside_cu_init);
  own->log_state = driver_log_state();
}

static void start(void) {
  char name[32], draft[PATH_SIZE], path[PATH_SIZE];
  if (!configured() || atomic_exchange(&started, true)) return;
  const char *worker = getenv("SPARK_GPU_GUARD_FAMILY");
  if (!worker) worker = getenv("SPARK_GPU_GUARD_WORKER");
  snprintf(name, sizeof name, "%d.%d", worker ? atoi(worker) : getpid(), getpid());
  is_child = !worker || atoi(worker) != getpid();
  task_tag = prctl(PR_GET_TIMERSLACK, 0, 0, 0, 0);
  own = map(path_of(draft, "watched/.", name, ""), O_CREAT | O_TRUNC);
  if (!own) return;
  strcpy(own->name, name);
  describe(-1);
  pthread_mutexattr_t robust;
  pthread_mutexattr_init(&robust);
  pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&own->running, &robust);

  // The thread takes none of the process's signals.
  sigset_t all, before;
  pthread_t thread;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  bool running = !pthread_create(&thread, NULL, watch, NULL);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (!running) return;
  pthread_detach(thread);
  while (!own->ready) sched_yield();
  rename(draft, path_of(path, "watched/", name, ""));
  if (!forked_from_cuda) {
    pthread_atfork(NULL, NULL, after_fork);
    atexit(watcher_leave);
  }
}

// The executor's JVM has loaded another copy of this library, which the loader finds by its soname.
static bool started_in_the_jvm(void) {
  void *first = dlopen("libgpuguard.so", RTLD_LAZY | RTLD_NOLOAD);
  bool (*start_there)(bool) = first ? dlsym(first, "jvm_log_start") : NULL;
  return start_there && start_there(true);
}

int InitializeInjection(void) {
  if (started_in_the_jvm()) return 1;
  start();
  listen_to_the_log(true);
  notice_crashes();
  return 1;
}

void watcher_start_if_loaded(void) {
  if (started || forked_from_cuda || !cuda_is_loaded()) return;
  start();
  listen_to_the_log(false);
}

static bool has_ended(struct shared *watcher) {
  int status = pthread_mutex_trylock(&watcher->running);
  if (status == EOWNERDEAD) pthread_mutex_consistent(&watcher->running);
  if (status == EOWNERDEAD || status == 0) pthread_mutex_unlock(&watcher->running);
  return status != EBUSY;
}

static int request(struct shared *watcher) {
  unsigned int ticket = ++watcher->asked;
  // Behind a probe that has already overstayed, there is nothing to wait for.
  long long since = watcher->busy_since ? watcher->busy_since : now();
  wake(&watcher->asked);
  for (unsigned int seen; !reached(seen = watcher->answered, ticket) && !watcher->code;) {
    long long waited = now() - since;
    int doubt = settings.confirm_timeout ? watcher->unconfirmed : 0;
    if (has_ended(watcher)) {
      return watcher->code ? watcher->code : WATCHER_GONE;
    } else if (doubt && waited >= settings.confirm_timeout) {
      declare_dead(watcher, doubt);
    } else if (!doubt && waited >= settings.timeout && !watcher->code) {
      // A complete log would have held any call that could have returned a wrong result.
      return watcher->log_state == LOG_COMPLETE && !watcher->function[0] ? WATCHER_ALIVE : WATCHER_SILENT;
    } else {
      await_change(&watcher->answered, seen, POLL_MILLIS);
    }
  }
  // The executor's message may still be on its way.
  for (int i = 0; watcher->unconfirmed && watcher->code && i < POLL_MILLIS; i++) usleep(1000);
  return watcher->code;
}

static int ask_own(void) {
  unsigned int before = own->answered;
  int answer = request(own);
  // Only now is the driver known to answer.
  CUcontext context = answer == WATCHER_ALIVE && own->answered != before ? cuda_own_context() : NULL;
  if (!context) return answer;
  own->context = context;
  return request(own);
}

int watcher_ask(const char *name) {
  char path[PATH_SIZE];
  if (own && strcmp(name, own->name) == 0) return ask_own();
  struct shared *watcher = configured() ? map(path_of(path, "watched/", name, ""), 0) : NULL;
  if (!watcher) return WATCHER_GONE;
  int answer = request(watcher);
  munmap(watcher, sizeof *watcher);
  return answer;
}

void watcher_leave(void) {
  if (own && own->ready && !leaving) {
    if (ask_own() > 0 && is_child && settings.confirm_timeout) await_the_end();
    // No probe may meet the driver's own exit handlers, and a crash in those has harmed no result.
    leaving = true;
    wake(&own->asked);
    crash_notice_cancel();
  }
}
