// The one record of each Python worker, and of each process under the executor that has started CUDA.
//
// The records lie in one file that the executor has allocated and every such process maps. So reporting
// a fault takes no disk space, no descriptor and no message. The executor polls the records.
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "driver_log.h"

enum { RECORDS = 512, TEXT_BYTES = 768 };

// These numbers are shared with ProcessRecords.java.
enum { NO_TASK = -1 };
enum { UNDER_THE_JVM = 0, UNDER_AN_UNHOOKED_WORKER = -1 };
enum order { NO_ORDER, GO_ON, END, SHOW_STACKS, SHOW_LAST_STACKS };

struct record {
  atomic_llong serial;    // 0 while the record is free, and -1 while it is being filled in
  pthread_mutex_t alive;  // a robust mutex, which the kernel lets go of when the process ends

  // Who it is. The worker is the serial of the Python worker that the process is or descends from.
  // The batch is not 0 in a child of map_batches and in that child's descendants.
  int pid;
  atomic_llong worker;
  long long batch;
  char identity[TEXT_BYTES], gpus[TEXT_BYTES];  // lines of KEY=VALUE

  // A worker keeps these up to date. Any other process copies them from its worker when it fails.
  atomic_llong task, first_row, last_row;
  atomic_bool waits_for_a_batch;

  // The probe. Anyone may raise "asked". The watcher's thread then probes, and raises "answered" to it.
  atomic_uint asked, answered;
  atomic_bool is_watched, runs_python;
  atomic_int log_state, unconfirmed_code;
  atomic_llong probing_since, result_waits_since;

  // What has gone wrong. The code follows "faulted" a moment later, unless the call gets away.
  atomic_bool faulted, was_asked, has_looked_for_gpus, has_left_its_detail, works_again;
  atomic_int code, device, signal, start_error;
  char function[FUNCTION_SIZE];

  atomic_uint order;
  atomic_llong python_steps;  // rises if the main thread has run Python since the last SHOW_STACKS

  // What map_batches has made of a fault, as JSON. The executor clears the flag when it has read it.
  atomic_bool has_a_finding;
  char finding[TEXT_BYTES];
};

// The fields that the executor reads. "faulted" comes before what is set before it.
#define NUMBERS_OF_A_RECORD(X)                                                                     \
  X(serial); X(pid); X(worker); X(batch); X(faulted); X(was_asked); X(has_looked_for_gpus);        \
  X(has_left_its_detail); X(works_again); X(code); X(device); X(signal); X(start_error); X(task);  \
  X(first_row); X(last_row); X(waits_for_a_batch); X(is_watched); X(runs_python); X(log_state);    \
  X(order); X(python_steps); X(has_a_finding)

struct table {
  pthread_mutex_t executor_alive;
  atomic_uint changes;  // the executor waits on this
  atomic_llong last_serial;
  long long interval, probe_timeout, confirm_timeout;
  bool halts, uses_log;
  int sticky[MAX_CODES], doubtful[MAX_CODES];
  char why_python_is_unhooked[TEXT_BYTES];
  struct record records[RECORDS];
};

// NULL until records_open has succeeded.
extern struct table *table;

#define EACH_RECORD(name) for (struct record *name = table->records; name < table->records + RECORDS; name++)

// Maps the file "records" in the executor's directory.
bool records_open(const char *home);

// Makes this process's record if it has none. It counts as alive for as long as the calling thread
// is. Returns NULL, and marks the directory, if there can be none.
struct record *records_join(void);

// NULL if this process has no record, as in the child of a fork.
struct record *own_record(void);

// This process's worker and batch, from its environment.
void family_of_this_process(long long *worker, long long *batch);

// False under action=log, and once the executor has gone.
bool holds(void);

void lock_for_life(pthread_mutex_t *mutex);
bool is_held(const pthread_mutex_t *mutex);

// Marks the fault, and wakes the executor. The code is 0 if it is not known yet.
void declare_fault(struct record *record, int code);

void copy_task_from_worker(struct record *record);
void wake_executor(void);

// Futexes, which work between processes. A wait of 0 ms has no limit.
void await_change(atomic_uint *word, unsigned int seen, long long millis);
void wake_waiters(atomic_uint *word);

// Adds one, and wakes the record's watcher. Returns the value that "answered" will reach.
unsigned int ask_for_a_probe(struct record *record);

// Appends a line to a record's text, as one write that a reader never sees half of.
void add_line(char *lines, const char *key, char *value, int length);
