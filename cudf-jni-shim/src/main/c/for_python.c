// What gpu_guard/_watcher.py calls, in a Python worker and in its descendants.
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "watcher.h"

#pragma GCC visibility push(default)

// Makes this process a Python worker, and returns its serial. Returns 0 if it can have no record.
long long python_become_a_worker(void) {
  struct record *own = records_join();
  return own ? own->worker = own->serial : 0;
}

// Rows are NO_TASK where they are not known. A worker that has met a fault keeps the task that it met it in.
void python_show_task(long long task, long long first_row, long long last_row, bool waits_for_a_batch) {
  struct record *own = own_record();
  if (!own || own->faulted) return;
  own->task = task;
  own->first_row = first_row;
  own->last_row = last_row;
  own->waits_for_a_batch = waits_for_a_batch;
}

// Returns the record's serial, which names its file of detail, or 0.
long long python_serial(void) { return own_record() ? own_record()->serial : 0; }

bool python_open(const char *home) { return table || records_open(home); }

void python_note_unhooked(const char *why) {
  snprintf(table->why_python_is_unhooked, TEXT_BYTES, "%s", why);
  wake_executor();
}

// Probes this process's family, and returns whether it has met a fault. Under action=halt that holds
// the caller, unless it is a child of map_batches.
bool python_check(bool waits_for_kernels, bool waits_for_a_blocked_probe) {
  long long worker, batch;
  family_of_this_process(&worker, &batch);
  watcher_start_if_cuda_has();
  struct record *own = own_record();
  bool is_watched = own && own->is_watched;
  for (int ordinal = 0; waits_for_kernels && is_watched && ordinal < cuda_device_count(); ordinal++) {
    cuda_call(ordinal, NULL, STEP_SYNCHRONIZE);
  }
  if (waits_for_kernels && is_watched) cuda_call(-1, cuda_own_context(), STEP_SYNCHRONIZE);
  enum answer answer;
  do {
    answer = worker > 0 || batch ? watcher_ask_family(worker, batch) : own ? watcher_ask(own) : NO_FAULT;
    if (answer == BLOCKED) usleep(20000);
  } while (answer == BLOCKED && waits_for_a_blocked_probe);
  if (answer == FAULT && !batch && holds()) {
    if (own) own->has_left_its_detail = true;
    wake_executor();
    watcher_await_the_end();
  }
  return answer == FAULT;
}

// For a task that has failed on a GPU. The one call that may initialise the driver.
void python_note_why_cuda_did_not_start(void) {
  struct record *own = own_record();
  if (own && own->is_watched) own->start_error = cuda_start_error();
}

long long python_new_batch(void) { return ++table->last_serial; }

// The code of a fault in a child of map_batches: 0 if there is none, and -1 if its code is not known.
// With "ends", each of that child's processes is also told to end.
int python_fault_of_batch(long long batch, bool ends, bool *is_described) {
  int code = 0;
  EACH_RECORD(record) {
    if (record->serial <= 0 || record->batch != batch) continue;
    if (record->faulted && code <= 0) {
      code = record->code ? record->code : -1;
      *is_described = record->has_left_its_detail && record->has_looked_for_gpus;
    }
    if (ends) record->order = END;
    if (ends) ask_for_a_probe(record);
  }
  return code;
}

// Returns when the executor has made the incident, which needs the task to be running.
void python_report_a_finding(const char *json, long long patience) {
  struct record *own = records_join();
  if (!own) return;
  snprintf(own->finding, TEXT_BYTES, "%s", json);
  own->has_a_finding = true;
  wake_executor();
  for (long long end = now_millis() + patience; own->has_a_finding && now_millis() < end;) usleep(1000);
}

#pragma GCC visibility pop
