#include "driver_log.h"

#include <ctype.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

// A library may log thousands of harmless errors, and the probe need not follow each one.
enum { WAKE_EVERY_MILLIS = 50, LONGEST_LINE = 200 };

static const struct log_listener *_Atomic listener;
static _Atomic enum log_state state;
static atomic_bool starting, test_passed;
static atomic_llong last_wake;
static atomic_int calls_without_a_code;
static __thread bool next_code_is_sticky;
// What the driver has logged of the shim's own calls, since this thread last judged one.
static __thread enum { OWN_NOTHING, OWN_AN_ERROR, OWN_STICKY_ERROR } own_lines;

static bool says_sticky(const char *message, size_t length) {
  static const char LINE[] = "Sticky error detected";
  size_t end = strnlen(message, length);
  while (end && isspace((unsigned char)message[end - 1])) end--;
  return end == strlen(LINE) && !memcmp(message, LINE, end);
}

// Returns the code in "Returning 700 (CUDA_ERROR_ILLEGAL_ADDRESS) from cuCtxSynchronize", the form
// that NVIDIA documents, or 0 for any other line.
static int parse(const char *message, size_t length, char function[FUNCTION_SIZE]) {
  static const char START[] = "Returning ";
  char line[LONGEST_LINE] = "", digits[4];
  int end = 0, code = 0;
  if (length >= sizeof line || length < sizeof START || strncmp(message, START, sizeof START - 1)) {
    return 0;
  }
  memcpy(line, message, length);
  sscanf(line, "Returning %3[0-9] (CUDA_ERROR_%*[A-Z0-9_]) from %63[A-Za-z0-9_] %n", digits, function,
         &end);
  if (!end || line[end]) return 0;
  for (char *digit = digits; *digit; digit++) code = 10 * code + *digit - '0';
  return code;
}

static bool is_among(const int *codes, int code) {
  while (*codes && *codes != code) codes++;
  return *codes;
}

long long now_millis(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000LL + time.tv_nsec / 1000000;
}

static bool may_wake_again(void) {
  long long now = now_millis();
  if (now - last_wake < WAKE_EVERY_MILLIS) return false;
  last_wake = now;
  return true;
}

static void on_line(__attribute__((unused)) void *data, __attribute__((unused)) CUlogLevel level,
                    char *message, size_t length) {
  char function[FUNCTION_SIZE];
  int code = parse(message, length, function);
  if (cuda_call_is_ours()) {
    // Only the calling thread is inside our call, so this also shows that the callback runs there.
    if (code == ERROR_INVALID_VALUE && !strcmp(function, "cuLogsDumpToMemory")) test_passed = true;
    if (says_sticky(message, length)) own_lines = OWN_STICKY_ERROR;
    if (code && own_lines == OWN_NOTHING) own_lines = OWN_AN_ERROR;
  } else if (state < LOG_PARTIAL) {
    return;
  } else if (says_sticky(message, length)) {
    next_code_is_sticky = true;
    calls_without_a_code++;
    listener->on_sticky(0, "");
  } else if (code && next_code_is_sticky) {
    // Whatever the code is: even "out of memory" can be sticky.
    next_code_is_sticky = false;
    calls_without_a_code--;
    listener->on_sticky(code, function);
  } else if (is_among(listener->sticky, code)) {
    listener->on_sticky(code, function);
  } else if (is_among(listener->doubtful, code) && state == LOG_COMPLETE) {
    state = LOG_PARTIAL;
    listener->wake_probe();
  } else if (may_wake_again()) {
    listener->wake_probe();
  }
}

static void register_and_test(bool inside_cu_init) {
  if (cuda_log_listen(on_line)) cuda_log_an_error();
  state = test_passed ? LOG_PARTIAL : LOG_MISSING;
  if (test_passed && (inside_cu_init || !cuda_has_started())) state = LOG_COMPLETE;
}

void driver_log_start(const struct log_listener *wanted, bool inside_cu_init) {
  if (state != LOG_UNTRIED || !cuda_is_loaded()) return;
  if (!atomic_exchange(&starting, true)) {
    listener = wanted;
    register_and_test(inside_cu_init);
  }
  // CUDA must not start while the probe's thread is still registering. That thread may in turn be
  // waiting for a lock that cuInit holds, so this wait has a limit.
  for (int millis = 0; inside_cu_init && state == LOG_UNTRIED && millis < 1000; millis++) {
    nanosleep(&(struct timespec){0, 1000000}, NULL);
  }
}

enum log_state driver_log_state(void) {
  return state == LOG_COMPLETE && calls_without_a_code ? LOG_NO_CODE : state;
}

// For this thread's latest call. Any code is sticky if the log says so, even "out of memory".
static bool may_be_sticky(const struct log_listener *codes, int code) {
  bool logged_as_sticky = own_lines == OWN_STICKY_ERROR && code > 0;
  own_lines = OWN_NOTHING;
  return logged_as_sticky || is_among(codes->sticky, code) || is_among(codes->doubtful, code);
}

int probe_context(const struct log_listener *codes, int ordinal, CUcontext context) {
  int code = cuda_call(ordinal, context, STEP_FREE_NOTHING);
  if (may_be_sticky(codes, code) || code == NO_CONTEXT) return code;
  code = cuda_call(ordinal, context, STEP_QUERY_STREAM);
  return may_be_sticky(codes, code) ? code : 0;
}

enum confirmation confirm_fault(const struct log_listener *codes, int ordinal, CUcontext context) {
  int code = cuda_call(ordinal, context, STEP_SYNCHRONIZE);
  bool was_logged = own_lines != OWN_NOTHING;
  if (!may_be_sticky(codes, code)) return DISPROVED;
  return was_logged ? CONFIRMED : CONFIRMED_BUT_NOT_LOGGED;
}
