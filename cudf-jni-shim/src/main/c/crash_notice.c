#define _GNU_SOURCE
#include "crash_notice.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const int SIGNALS[] = {SIGILL, SIGABRT, SIGBUS, SIGFPE, SIGSEGV};
static struct sigaction earlier[NSIG];
static char file_name[PATH_MAX];
static const char *volatile text;

static bool leave_notice(int number) {
  char line[] = "signal=00\n";
  line[7] += number / 10;
  line[8] += number % 10;
  const char *note = text;
  int file = note ? open(file_name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600) : -1;
  if (file < 0) return false;
  bool written = write(file, note, strlen(note)) >= 0 && write(file, line, sizeof line - 1) >= 0;
  return !close(file) && written;
}

static void on_crash(int number, siginfo_t *info, void *context) {
  struct sigaction *next = &earlier[number];
  bool left = leave_notice(number);
  if (next->sa_handler == SIG_DFL) {
    sigaction(number, next, NULL);
    raise(number);
    return;
  } else if (next->sa_flags & SA_SIGINFO) {
    next->sa_sigaction(number, info, context);
  } else {
    next->sa_handler(number);
  }
  // A runtime such as an embedded JVM has dealt with it. An abort goes on whatever was done.
  if (left && number != SIGABRT) unlink(file_name);
}

void crash_notice_prepare(const char *path, const char *note) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static bool installed;
  if (pthread_mutex_trylock(&lock)) return;
  if (!text) snprintf(file_name, sizeof file_name, "%s", path);
  text = note;
  for (size_t i = 0; i < sizeof SIGNALS / sizeof *SIGNALS; i++) {
    struct sigaction ours;
    if (sigaction(SIGNALS[i], NULL, &ours) || ours.sa_handler == SIG_IGN) continue;
    // Python's faulthandler puts back what it found, which can undo this. A later handler stays.
    if (installed && ours.sa_handler != SIG_DFL) continue;
    earlier[SIGNALS[i]] = ours;
    ours.sa_sigaction = on_crash;
    ours.sa_flags |= SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGNALS[i], &ours, NULL);
  }
  installed = true;
  pthread_mutex_unlock(&lock);
}

void crash_notice_cancel(void) { text = NULL; }
