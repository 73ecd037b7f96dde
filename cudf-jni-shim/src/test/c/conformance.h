// What the cases of bin/conformance share.
#pragma once

#include <stdio.h>
#include <unistd.h>

#define EXPECT(condition)                              \
  do {                                                 \
    if (!(condition)) {                                \
      printf("  expected: %s\n", #condition);          \
      _exit(1);                                        \
    }                                                  \
  } while (0)

struct named_case {
  const char *name;
  void (*run)(void);
};

#define CASE(test) {#test, test}

// The last has no name.
extern const struct named_case OPEN_QUESTIONS[];

// Makes a context on device 0, and shows that it works.
void start(void);
