// Exits with 0 if the shim reads the clock reasons of an NVML that has only their older name.
#include "nvml_state.h"

int main(void) {
  nvml_start();
  return nvml_device_figure((nvmlDevice_t)nvml_device_at(0), FIGURE_CLOCK_EVENTS) != 0;
}
