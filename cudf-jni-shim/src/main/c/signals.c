// The signal handlers of a process that has started CUDA. No other process gets any.
#define _GNU_SOURCE
#include <signal.h>

#include "watcher.h"

static const int CRASHES[] = {SIGILL, SIGABRT, SIGBUS, SIGFPE, SIGSEGV};
static struct sigaction earlier[NSIG];

static void on_signal(int number, siginfo_t *info, void *context) {
  struct sigaction *next = &earlier[number];
  struct record *own = own_record();
  if (number == SIGTERM) {
    watcher_leave();
  } else if (own && own->is_watched) {
    if (!own->faulted) copy_task_from_worker(own);
    own->signal = number;
  }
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
  if (own && number != SIGABRT) own->signal = 0;
}

static void handle(int number, bool even_if_handled) {
  struct sigaction ours;
  if (sigaction(number, NULL, &ours) || ours.sa_handler == SIG_IGN) return;
  if (ours.sa_handler != SIG_DFL && !even_if_handled) return;
  earlier[number] = ours;
  ours.sa_sigaction = on_signal;
  ours.sa_flags |= SA_SIGINFO | SA_ONSTACK;
  sigaction(number, &ours, NULL);
}

void signals_note_crashes(void) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static bool installed;
  pthread_mutex_lock(&lock);
  // A handler that came later than the first call stays in front.
  for (size_t i = 0; i < sizeof CRASHES / sizeof *CRASHES; i++) handle(CRASHES[i], !installed);
  installed = true;
  pthread_mutex_unlock(&lock);
}

void signals_probe_before_sigterm(void) { handle(SIGTERM, false); }

bool signals_start_thread(void *(*work)(void *), void *argument) {
  sigset_t all, before;
  pthread_t thread;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  bool running = !pthread_create(&thread, NULL, work, argument);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return running && !pthread_detach(thread);
}
