// Shows that a driver holds a lock while it calls the log's callback. It needs no GPU.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "driver_log.h"

int cuLogsDumpToMemory(void *, char *, size_t *, unsigned);
int cuDeviceGetCount(int *);

static atomic_int heard, started, returned;

static void hold(__attribute__((unused)) int code, __attribute__((unused)) const char *function) {
  heard++;
  for (;;) pause();
}

static void ignore(void) {}

static void *fail(void *unused) {
  started++;
  cuLogsDumpToMemory(NULL, NULL, NULL, 0);
  returned++;
  return unused;
}

static long long cpu_nanos(pthread_t thread) {
  clockid_t clock;
  struct timespec used;
  pthread_getcpuclockid(thread, &clock);
  clock_gettime(clock, &used);
  return used.tv_sec * 1000000000LL + used.tv_nsec;
}

int main(void) {
  // Code 1 stands in for a sticky one.
  static struct log_listener listener = {.sticky = {1}, .on_sticky = hold, .wake_probe = ignore};
  pthread_t first, second;
  alarm(20);
  driver_log_start(&listener, false);
  pthread_create(&first, NULL, fail, NULL);
  while (!heard) usleep(1000);
  pthread_create(&second, NULL, fail, NULL);
  while (started < 2) usleep(1000);
  // Until the second thread has used no CPU for 200 ms. One that spins never gets there.
  for (long long before = -1; before != cpu_nanos(second); usleep(200000)) before = cpu_nanos(second);
  cuDeviceGetCount(&(int){0});
  printf("With one call held, %d were heard and %d returned. A call that logs nothing went on.\n", heard,
         returned);
  return heard != 1 || returned != 0;
}
