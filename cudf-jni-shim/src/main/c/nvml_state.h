// Reads a GPU's health from NVML, which is loaded at run time and may be absent.
// A result below zero is an NVML return code, negated.
#pragma once

#include <stdbool.h>

#include "nvml_api.h"

// These numbers are shared with Nvml.java.
enum nvml_text { TEXT_UUID, TEXT_NAME, TEXT_PCI_BUS_ID, TEXT_DRIVER_VERSION, TEXT_PROCESSES };
enum nvml_figure {
  FIGURE_UNCORRECTED_ECC,
  FIGURE_ROW_REMAP_PENDING,
  FIGURE_ROW_REMAP_FAILED,
  FIGURE_PAGE_RETIREMENT_PENDING,
  FIGURE_RECOVERY_ACTION,
  FIGURE_MEMORY_USED,
  FIGURE_MEMORY_TOTAL,
  FIGURE_CLOCK_EVENTS,
};

// Returns the number of devices. Must have returned before any other function is called.
int nvml_start(void);
// Undoes a start that succeeded, and frees every handle.
void nvml_stop(void);
long long nvml_device_at(int index);
long long nvml_device_with(const char *uuid);
// The device itself if it has no MIG instance, its instance if it shows one, and else 0.
long long nvml_narrow(nvmlDevice_t device);
bool nvml_device_text(nvmlDevice_t device, enum nvml_text which, char *text, int size);
long long nvml_device_figure(nvmlDevice_t device, enum nvml_figure which);
long long nvml_subscribe(nvmlDevice_t device);
// Another MIG instance's event counts as a time-out.
long long nvml_await_xid(nvmlEventSet_t events, nvmlDevice_t device, int millis);
void nvml_unsubscribe(nvmlEventSet_t events);
