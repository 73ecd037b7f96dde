#define _GNU_SOURCE
#include "records.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

struct table *table;
static struct record *own;

void await_change(atomic_uint *word, unsigned int seen, long long millis) {
  struct timespec limit = {millis / 1000, millis % 1000 * 1000000};
  syscall(SYS_futex, word, FUTEX_WAIT, seen, millis ? &limit : NULL, NULL, 0);
}

void wake_waiters(atomic_uint *word) { syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0); }

void wake_executor(void) {
  table->changes++;
  wake_waiters(&table->changes);
}

unsigned int ask_for_a_probe(struct record *record) {
  unsigned int ticket = ++record->asked;
  wake_waiters(&record->asked);
  return ticket;
}

void lock_for_life(pthread_mutex_t *mutex) {
  pthread_mutexattr_t robust;
  pthread_mutexattr_init(&robust);
  pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(mutex, &robust);
  pthread_mutex_lock(mutex);
}

// The mutex's first word is its owner's id, which the kernel clears. Unlike a process id, that means
// the same in every PID namespace.
bool is_held(const pthread_mutex_t *mutex) { return *(const volatile int *)mutex & FUTEX_TID_MASK; }

bool holds(void) { return table->halts && is_held(&table->executor_alive); }

bool records_open(const char *home) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/records", home);
  int file = open(path, O_RDWR | O_CLOEXEC);
  if (file < 0) return false;
  void *memory = mmap(NULL, sizeof *table, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (memory != MAP_FAILED) table = memory;
  return memory != MAP_FAILED;
}

struct record *own_record(void) { return own && own->pid == getpid() ? own : NULL; }

void family_of_this_process(long long *worker, long long *batch) {
  const char *family = getenv("SPARK_GPU_GUARD_FAMILY");
  // Spark sets this for its Python workers, even those that the plugin's Python can't reach.
  *worker = getenv("PYTHON_WORKER_FACTORY_SECRET") ? UNDER_AN_UNHOOKED_WORKER : UNDER_THE_JVM;
  *batch = 0;
  if (family) sscanf(family, "%lld.%lld", worker, batch);
}

void add_line(char *lines, const char *key, char *value, int length) {
  char line[TEXT_BYTES];
  for (int i = 0; i < length; i++) {
    if ((unsigned char)value[i] < ' ') value[i] = ' ';
  }
  size_t used = strlen(lines);
  size_t size = snprintf(line, sizeof line, "%s=%.*s\n", key, length > 0 ? length : 0, value);
  if (used + size >= TEXT_BYTES) return;
  memcpy(lines + used + 1, line + 1, size);
  __atomic_store_n(&lines[used], line[0], __ATOMIC_SEQ_CST);
}

static void fill_in(struct record *record) {
  char text[200];
  long long worker;
  lock_for_life(&record->alive);
  record->pid = getpid();
  family_of_this_process(&worker, &record->batch);
  record->worker = worker;
  record->task = record->first_row = record->last_row = NO_TASK;
  record->device = -1;
  add_line(record->identity, "namespace", text, readlink("/proc/self/ns/pid", text, sizeof text));
  int command = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
  add_line(record->identity, "command", text, read(command, text, sizeof text));
  close(command);
  record->serial = ++table->last_serial;
}

struct record *records_join(void) {
  char path[PATH_MAX];
  const char *home = getenv("SPARK_GPU_GUARD_HOME");
  if (own_record() || !home || !*home) return own_record();
  if (table || records_open(home)) {
    if (!is_held(&table->executor_alive)) return NULL;
    EACH_RECORD(record) {
      if (atomic_compare_exchange_strong(&record->serial, &(long long){0}, -1)) {
        fill_in(record);
        wake_executor();
        return own = record;
      }
    }
  }
  // Setting a file's time needs neither disk space nor a descriptor.
  snprintf(path, sizeof path, "%s/unwatched", home);
  utimensat(AT_FDCWD, path, NULL, 0);
  return NULL;
}

void copy_task_from_worker(struct record *record) {
  EACH_RECORD(worker) {
    if (worker != record && worker->serial > 0 && worker->serial == record->worker) {
      record->task = worker->task;
      record->first_row = worker->first_row;
      record->last_row = worker->last_row;
    }
  }
}

void declare_fault(struct record *record, int code) {
  if (!record->faulted) copy_task_from_worker(record);
  atomic_compare_exchange_strong(&record->code, &(int){0}, code);
  record->faulted = true;
  wake_executor();
}
