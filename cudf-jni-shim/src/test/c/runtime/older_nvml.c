// Exits with 0 if the shim reads the clock reasons of an NVML that has only their older name.
// None of these three methods needs a JVM.
#include "jvm_nvml.c"

int main(void) {
  start(NULL, NULL);
  return figure(NULL, NULL, device_at(NULL, NULL, 0), FIGURE_CLOCK_EVENTS) != 0;
}
