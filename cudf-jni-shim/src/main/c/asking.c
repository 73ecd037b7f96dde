// Asks watchers for a probe, in this process or in another, and waits for their answers.
#include <stdio.h>

#include "watcher.h"

// A process that SIGSTOP has paused can't answer, and computes nothing either.
static bool is_paused(struct record *record) {
  char path[32], state = 0;
  snprintf(path, sizeof path, "/proc/%d/stat", record->pid);
  FILE *file = fopen(path, "re");
  if (!file) return false;
  bool read = fscanf(file, "%*d (%*[^)]) %c", &state) == 1;
  fclose(file);
  return read && (state == 'T' || state == 't');
}

static enum answer await_a_probe(struct record *record) {
  bool is_behind = record->asked != record->answered;
  unsigned int ticket = ask_for_a_probe(record);
  // Behind a probe that has already overstayed, there is nothing to wait for.
  long long since = record->probing_since ? record->probing_since : now_millis();
  for (; !record->faulted && record->is_watched && is_held(&record->alive); is_behind = true) {
    unsigned int seen = record->answered;
    if ((int)(seen - ticket) >= 0 || (is_behind && is_paused(record))) break;
    long long waited = now_millis() - since;
    int doubt = table->halts ? record->unconfirmed_code : 0;
    if (doubt && waited >= table->confirm_timeout) declare_fault(record, doubt);
    if (!doubt && waited >= table->probe_timeout) {
      if (record->log_state == LOG_COMPLETE || !holds()) break;
      atomic_compare_exchange_strong(&record->result_waits_since, &(long long){0}, now_millis());
      return BLOCKED;
    }
    await_change(&record->answered, seen, 2);
  }
  return record->faulted ? FAULT : NO_FAULT;
}

enum answer watcher_ask(struct record *record) {
  unsigned int before = record->answered;
  enum answer answer = await_a_probe(record);
  // Only now is the driver known to answer.
  if (answer != NO_FAULT || record != own_record() || record->answered == before) return answer;
  CUcontext context = cuda_own_context();
  askers_context = context;
  return context ? await_a_probe(record) : answer;
}

static bool is_of(struct record *record, long long worker, long long batch) {
  return record->serial > 0 && record->batch == batch && (batch || record->worker == worker);
}

enum answer watcher_ask_family(long long worker, long long batch) {
  enum answer worst = NO_FAULT;
  EACH_RECORD(record) {
    if (!is_of(record, worker, batch)) continue;
    enum answer answer = record->is_watched ? watcher_ask(record) : record->faulted ? FAULT : NO_FAULT;
    // The executor may meanwhile have freed the record, and another process may have taken it.
    if (answer > worst && is_of(record, worker, batch)) worst = answer;
  }
  return worst;
}
