// A simulated libnvidia-ml.so.1. A device outlives the processes that use it, so its state is in
// files under $SIMULATED_NVML_DIR, which SimulatedNvml.java writes.
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "nvml_api.h"

#define DECLARE(name, parameters) nvmlReturn_t name parameters;
NVML_FUNCTIONS(DECLARE)

enum { MAX_DEVICES = 4, POLL_MILLIS = 5, MIG_PLACES = 7, OWN_INSTANCE = 3 };

struct nvmlDevice_st {
  int index;
  bool mig;
};
struct nvmlEventSet_st {
  nvmlDevice_t device;
  unsigned long long types;
  long offset;
};

static struct nvmlDevice_st devices[MAX_DEVICES] = {{0, 0}, {1, 0}, {2, 0}, {3, 0}};
static struct nvmlDevice_st mig_instance = {0, true};
static _Atomic int initialised;  // a count, as in NVML
static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;

static const char *path_of(int index, const char *name) {
  static __thread char path[4096];
  const char *directory = getenv("SIMULATED_NVML_DIR");
  snprintf(path, sizeof path, "%s/%d.%s", directory ? directory : "/nonexistent", index, name);
  return path;
}

static FILE *open_state(int index, const char *name) {
  return fopen(path_of(index, name), "r");
}

static long long state(int index, const char *name) {
  long long value = 0;
  FILE *file = open_state(index, name);
  if (file && fscanf(file, "%lld", &value) != 1) value = 0;
  if (file) fclose(file);
  return value;
}

static void hang_if_told(void) {
  while (state(0, "hang")) usleep(POLL_MILLIS * 1000);
}

static unsigned int device_count(void) { return MAX_DEVICES - state(0, "absent"); }

#define ENTER     \
  hang_if_told(); \
  if (!initialised) return ERROR_UNINITIALIZED
#define ENTER_DEVICE(device)                                  \
  ENTER;                                                      \
  if (!device) return ERROR_INVALID_ARGUMENT;                 \
  if (state(device->index, "lost")) return ERROR_GPU_IS_LOST; \
  if (state(device->index, "unknown_error")) return ERROR_UNKNOWN
#define ENTER_HEALTH(device) \
  ENTER_DEVICE(device);      \
  if (device->mig || state(0, "unsupported")) return ERROR_NOT_SUPPORTED

nvmlReturn_t nvmlInit_v2(void) {
  hang_if_told();
  if (state(0, "init_error")) return state(0, "init_error");
  pthread_mutex_lock(&starting);
  // SimulatedNvml.reset looks for these files.
  FILE *client = initialised++ ? NULL : fopen(path_of(getpid(), "client"), "w");
  if (client) fclose(client);
  return pthread_mutex_unlock(&starting);
}

nvmlReturn_t nvmlShutdown(void) {
  ENTER;
  pthread_mutex_lock(&starting);
  if (!--initialised) unlink(path_of(getpid(), "client"));
  return pthread_mutex_unlock(&starting);
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned int *count) {
  ENTER_DEVICE(device);
  *count = MIG_PLACES;
  return 0;
}

// Every instance that it shows is the same one.
nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned int index,
                                                 nvmlDevice_t *instance) {
  ENTER_DEVICE(device);
  *instance = &mig_instance;
  return index < state(device->index, "mig_instances") ? 0 : ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetDeviceHandleFromMigDeviceHandle(nvmlDevice_t instance,
                                                          nvmlDevice_t *parent) {
  ENTER_DEVICE(instance);
  *parent = &devices[instance->index];
  return instance->mig ? 0 : ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t instance, unsigned int *id) {
  ENTER_DEVICE(instance);
  *id = OWN_INSTANCE;
  return instance->mig ? 0 : ERROR_INVALID_ARGUMENT;
}

static unsigned long long supported_events(void) {
  return EVENT_XID | (state(0, "old_driver") ? 0 : EVENT_GPU_UNAVAILABLE | EVENT_RECOVERY_ACTION);
}

nvmlReturn_t nvmlDeviceGetSupportedEventTypes(nvmlDevice_t device, unsigned long long *types) {
  ENTER_HEALTH(device);
  *types = supported_events();
  return 0;
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned int size) {
  ENTER;
  snprintf(version, size, "simulated");
  return 0;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned int *count) {
  ENTER;
  *count = device_count();
  return 0;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned int index, nvmlDevice_t *device) {
  nvmlDevice_t found = index < device_count() ? &devices[index] : NULL;
  ENTER_DEVICE(found);
  *device = found;
  return 0;
}

static void format_uuid(nvmlDevice_t device, char *uuid, unsigned int size) {
  snprintf(uuid, size, "%s-%08x-0000-0000-0000-000000000000", device->mig ? "MIG" : "GPU",
           device->mig ? 0x510000ff : 0x51000000 + device->index);
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *wanted, nvmlDevice_t *device) {
  ENTER;
  for (unsigned int i = 0; i <= device_count(); i++) {
    char uuid[96];
    *device = i < device_count() ? &devices[i] : &mig_instance;
    // As documented, any lost GPU that the search meets can fail it.
    if (state((*device)->index, "lost")) return ERROR_GPU_IS_LOST;
    format_uuid(*device, uuid, sizeof uuid);
    if (strcmp(uuid, wanted) == 0) return 0;
  }
  return ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned int size) {
  ENTER_DEVICE(device);
  format_uuid(device, uuid, size);
  return 0;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned int size) {
  ENTER_DEVICE(device);
  snprintf(name, size, state(device->index, "other_model") ? "other simulated GPU" : "simulated GPU");
  return 0;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci) {
  ENTER_DEVICE(device);
  *pci = (nvmlPciInfo_t){.bus = device->index + 1};
  snprintf(pci->busIdLegacy, sizeof pci->busIdLegacy, "0000:%02X:00.0", pci->bus & 0xff);
  snprintf(pci->busId, sizeof pci->busId, "00000000:%02X:00.0", pci->bus & 0xff);
  return 0;
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type,
                                         nvmlEccCounterType_t counter, unsigned long long *count) {
  ENTER_HEALTH(device);
  bool simulated = type == MEMORY_ERROR_TYPE_UNCORRECTED && counter == VOLATILE_ECC;
  *count = simulated ? state(device->index, "ecc") : 0;
  return 0;
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned int *corrected,
                                       unsigned int *uncorrected, unsigned int *pending,
                                       unsigned int *failed) {
  ENTER_HEALTH(device);
  *corrected = 0;
  *uncorrected = *pending = state(device->index, "remap_pending");
  *failed = state(device->index, "remap_failed");
  return 0;
}

nvmlReturn_t nvmlDeviceGetRetiredPagesPendingStatus(nvmlDevice_t device,
                                                    nvmlEnableState_t *pending) {
  ENTER_HEALTH(device);
  *pending = state(device->index, "retirement_pending");
  return 0;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields) {
  ENTER_DEVICE(device);
  for (nvmlFieldValue_t *field = fields; field < fields + count; field++) {
    bool known = field->fieldId == FI_DEV_GET_GPU_RECOVERY_ACTION && !state(0, "unsupported");
    field->nvmlReturn = known ? 0 : ERROR_NOT_SUPPORTED;
    field->valueType = VALUE_TYPE_UNSIGNED_INT;
    // The value of a field that failed is undefined: make reading it hurt.
    field->value.uiVal = known ? state(device->index, "recovery_action") : 1;
  }
  return 0;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
  ENTER_HEALTH(device);
  unsigned long long total = 16ULL << 30, used = state(device->index, "memory_used");
  *memory = (nvmlMemory_t){.total = total, .free = total - used, .used = used};
  return 0;
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device,
                                                    unsigned long long *reasons) {
  ENTER_HEALTH(device);
  *reasons = state(device->index, "clock_events");
  return 0;
}

// One process holds all but the last MiB of what is used, and process 1 holds that.
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned int *count,
                                                     nvmlProcessInfo_t *processes) {
  ENTER_HEALTH(device);
  unsigned int holder = state(device->index, "memory_holder");
  unsigned long long last = 1 << 20, used = state(device->index, "memory_used");
  *count = holder ? 2 : 0;
  processes[0] = (nvmlProcessInfo_t){.pid = 1, .usedGpuMemory = last};
  processes[1] = (nvmlProcessInfo_t){.pid = holder, .usedGpuMemory = used - last};
  return 0;
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *events) {
  ENTER;
  *events = calloc(1, sizeof **events);
  return 0;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t events) {
  free(events);
  return 0;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types,
                                      nvmlEventSet_t events) {
  ENTER_HEALTH(device);
  if (types & ~supported_events()) return ERROR_NOT_SUPPORTED;
  events->types = types;
  events->device = device;
  FILE *log = open_state(device->index, "events");
  if (log) {
    fseek(log, 0, SEEK_END);
    events->offset = ftell(log);
    fclose(log);
  }
  return 0;
}

static bool next_event(nvmlEventSet_t events, nvmlEventData_t *event) {
  FILE *log = open_state(events->device->index, "events");
  if (!log) return false;
  bool found = !fseek(log, events->offset, SEEK_SET) &&
               fscanf(log, "%llu %llu %u", &event->eventType, &event->eventData,
                      &event->gpuInstanceId) == 3;
  if (found) events->offset = ftell(log);
  fclose(log);
  return found && (event->eventType & events->types);
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t events, nvmlEventData_t *event,
                                 unsigned int millis) {
  // Events come even when the GPU answers no query.
  if (!initialised) return ERROR_UNINITIALIZED;
  if (!events->device) return ERROR_INVALID_ARGUMENT;
  *event = (nvmlEventData_t){events->device, EVENT_XID, 0, ~0u, ~0u};
  for (unsigned int waited = 0; !next_event(events, event); waited += POLL_MILLIS) {
    // As documented, this may be about any GPU.
    for (int i = 0; i < MAX_DEVICES; i++) {
      if (state(i, "lost")) return ERROR_GPU_IS_LOST;
    }
    if (waited >= millis) return ERROR_TIMEOUT;
    usleep(POLL_MILLIS * 1000);
  }
  return 0;
}
