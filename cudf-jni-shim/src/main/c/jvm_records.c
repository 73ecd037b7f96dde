// The native methods of ProcessRecords.java: the executor's side of the records.
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "jvm.h"
#include "watcher.h"

static jint size(METHOD) { return sizeof *table; }

static jboolean open_file(METHOD, jstring home, jlong interval, jlong probe_timeout, jlong confirm_timeout,
                          jboolean halts, jboolean uses_log) {
  const char *text = (*env)->GetStringUTFChars(env, home, NULL);
  bool opened = text && records_open(text);
  if (text) (*env)->ReleaseStringUTFChars(env, home, text);
  if (!opened) return false;
  table->interval = interval;
  table->probe_timeout = probe_timeout;
  table->confirm_timeout = confirm_timeout;
  table->halts = halts;
  table->uses_log = uses_log;
  memcpy(table->sticky, jvm_listener.sticky, sizeof table->sticky);
  memcpy(table->doubtful, jvm_listener.doubtful, sizeof table->doubtful);
  lock_for_life(&table->executor_alive);
  return true;
}

static jint await_news(METHOD, jint seen, jlong millis) {
  if (millis) await_change(&table->changes, seen, millis);
  return table->changes;
}

static jbyteArray bytes(JNIEnv *env, const char *text) {
  jbyteArray array = (*env)->NewByteArray(env, strlen(text));
  if (array) (*env)->SetByteArrayRegion(env, array, 0, strlen(text), (const jbyte *)text);
  return array;
}

#define ADD(name, value) next += sprintf(next, #name "=%lld\n", (long long)(value))
#define FIELD(name) ADD(name, record->name)

static jbyteArray read_record(METHOD, jint place) {
  struct record *record = &table->records[place];
  char text[6 * TEXT_BYTES], *next = text;
  long long waits_since = record->result_waits_since;
  if (record->serial <= 0) return NULL;
  // This is read first, so that the rest is final if the process has ended.
  ADD(alive, is_held(&record->alive));
  ADD(result_waited, waits_since ? now_millis() - waits_since + 1 : 0);
  ADD(holds, table->halts);
  NUMBERS_OF_A_RECORD(FIELD);
  sprintf(next, "function=%.63s\nfinding=%.767s\n%.767s%.767s", record->function, record->finding,
          record->identity, record->gpus);
  return bytes(env, text);
}

static void clear_finding(METHOD, jint place) { table->records[place].has_a_finding = false; }
static jbyteArray why_unhooked(METHOD) { return bytes(env, table->why_python_is_unhooked); }
static void detach(METHOD, jint place) { table->records[place].worker = UNDER_THE_JVM; }
static jint ask_family(METHOD, jlong worker) { return watcher_ask_family(worker, 0); }

static jint ask_idle_workers(METHOD) {
  bool faulted = false;
  EACH_RECORD(record) {
    bool is_idle = record->serial > 0 && record->worker == record->serial && record->task == NO_TASK;
    faulted |= is_idle && watcher_ask_family(record->worker, 0) == FAULT;
  }
  return faulted ? FAULT : NO_FAULT;
}

static void order(METHOD, jint place, jint order) {
  table->records[place].order = order;
  ask_for_a_probe(&table->records[place]);
}

// The serial is cleared last, because that lets another process take the record.
static void free_record(METHOD, jint place) {
  struct record *record = &table->records[place];
  record->serial = -1;
  memset(&record->alive, 0, sizeof *record - offsetof(struct record, alive));
  record->serial = 0;
}

static void send_signal(METHOD, jint process, jboolean kills) {
  if (process > 0) kill(process, kills ? SIGKILL : SIGSTOP);
}

const JNINativeMethod PROCESS_RECORDS_METHODS[] = {
    {"size", "()I", size},
    {"open", "(Ljava/lang/String;JJJZZ)Z", open_file},
    {"awaitNews", "(IJ)I", await_news},
    {"read", "(I)[B", read_record},
    {"clearFinding", "(I)V", clear_finding},
    {"whyPythonIsUnhooked", "()[B", why_unhooked},
    {"detach", "(I)V", detach},
    {"askFamily", "(J)I", ask_family},
    {"askIdleWorkers", "()I", ask_idle_workers},
    {"order", "(II)V", order},
    {"free", "(I)V", free_record},
    {"signal", "(IZ)V", send_signal},
    {0},
};
