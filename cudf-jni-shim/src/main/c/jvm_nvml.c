// The native methods of Nvml.java, which explains them. NVML is loaded at run time and may be absent.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "jvm.h"
#include "nvml_api.h"

// These numbers are shared with Nvml.java.
enum nvml_text { TEXT_UUID, TEXT_NAME, TEXT_PCI_BUS_ID, TEXT_DRIVER_VERSION };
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

#define FIELD(name, parameters) nvmlReturn_t(*name) parameters;
static struct {
  NVML_FUNCTIONS(FIELD)
} nvml;

// An older driver lacks some functions; the rest still work.
#define CALL(name, ...) (nvml.name ? nvml.name(__VA_ARGS__) : ERROR_FUNCTION_NOT_FOUND)

static void stop(METHOD) { (void)CALL(nvmlShutdown); }

static jint start(METHOD) {
  void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  if (!library) return -ERROR_LIBRARY_NOT_FOUND;
#define BIND(name, parameters) nvml.name = dlsym(library, #name);
  NVML_FUNCTIONS(BIND)
  if (!nvml.nvmlDeviceGetCurrentClocksEventReasons) {
    // Its name until CUDA 12.1.
    nvml.nvmlDeviceGetCurrentClocksEventReasons = dlsym(library, "nvmlDeviceGetCurrentClocksThrottleReasons");
  }
  unsigned int count = 0;
  nvmlReturn_t code = CALL(nvmlInit_v2);
  if (code) return -code;
  code = CALL(nvmlDeviceGetCount_v2, &count);
  if (code) stop(env, self);
  return code ? -code : (int)count;
}

static jlong narrow(METHOD, jlong handle) {
  unsigned int places = 0, instances = 0;
  nvmlDevice_t device = POINTER(handle), instance, found = device;
  if (CALL(nvmlDeviceGetMaxMigDeviceCount, device, &places)) places = 0;
  for (unsigned int i = 0; i < places; i++) {
    if (CALL(nvmlDeviceGetMigDeviceHandleByIndex, device, i, &instance)) continue;
    found = instance;
    instances++;
  }
  return instances > 1 ? 0 : (intptr_t)found;
}

// A MIG instance's events and recovery action are its parent's.
static nvmlDevice_t whole(nvmlDevice_t device) {
  nvmlDevice_t parent;
  return CALL(nvmlDeviceGetDeviceHandleFromMigDeviceHandle, device, &parent) ? device : parent;
}

static jlong device_at(METHOD, jint index) {
  nvmlDevice_t device = NULL;
  nvmlReturn_t code = CALL(nvmlDeviceGetHandleByIndex_v2, index, &device);
  return code ? -code : (intptr_t)device;
}

static jlong device_with(METHOD, jstring text) {
  const char *uuid = (*env)->GetStringUTFChars(env, text, NULL);
  if (!uuid) return -ERROR_INVALID_ARGUMENT;
  nvmlDevice_t device = NULL;
  nvmlReturn_t code = CALL(nvmlDeviceGetHandleByUUID, uuid, &device);
  (*env)->ReleaseStringUTFChars(env, text, uuid);
  return code ? -code : (intptr_t)device;
}

static int most_memory_first(const void *one, const void *other) {
  unsigned long long first = ((const nvmlProcessInfo_t *)one)->usedGpuMemory;
  unsigned long long second = ((const nvmlProcessInfo_t *)other)->usedGpuMemory;
  return (first < second) - (first > second);
}

static jlongArray processes(METHOD, jlong device) {
  enum { MAX_PROCESSES = 128, MAX_NAMED = 4 };
  nvmlProcessInfo_t all[MAX_PROCESSES];
  jlong pairs[2 * MAX_NAMED];
  unsigned int count = MAX_PROCESSES, length = 0;
  if (CALL(nvmlDeviceGetComputeRunningProcesses_v3, POINTER(device), &count, all)) count = 0;
  qsort(all, count, sizeof *all, most_memory_first);
  for (unsigned int i = 0; i < count && length < 2 * MAX_NAMED; i++) {
    // NVML gives all ones where it has no figure.
    if (all[i].usedGpuMemory == ~0ULL) continue;
    pairs[length++] = all[i].pid;
    pairs[length++] = all[i].usedGpuMemory >> 20;
  }
  jlongArray array = (*env)->NewLongArray(env, length);
  if (array) (*env)->SetLongArrayRegion(env, array, 0, length, pairs);
  return array;
}

static bool read_text(nvmlDevice_t device, enum nvml_text which, char *text, int size) {
  nvmlPciInfo_t pci;
  switch (which) {
    case TEXT_UUID: return !CALL(nvmlDeviceGetUUID, device, text, size);
    case TEXT_NAME: return !CALL(nvmlDeviceGetName, device, text, size);
    case TEXT_DRIVER_VERSION: return !CALL(nvmlSystemGetDriverVersion, text, size);
    case TEXT_PCI_BUS_ID:
      // The legacy form is the one that CUDA and lspci print.
      return !CALL(nvmlDeviceGetPciInfo_v3, device, &pci) &&
             snprintf(text, size, "%.16s", pci.busIdLegacy) > 0;
  }
  return false;
}

static jstring device_text(METHOD, jlong handle, jint which) {
  char text[TEXT_SIZE + 1] = "";
  return read_text(POINTER(handle), which, text, TEXT_SIZE) ? (*env)->NewStringUTF(env, text) : NULL;
}

static long long recovery_action(nvmlDevice_t device) {
  nvmlFieldValue_t field = {.fieldId = FI_DEV_GET_GPU_RECOVERY_ACTION};
  nvmlReturn_t code = CALL(nvmlDeviceGetFieldValues, device, 1, &field);
  if (!code) code = field.nvmlReturn;
  // On a little-endian machine this reads a small value of any integer type.
  return code ? -code : (long long)field.value.uiVal;
}

static jlong figure(METHOD, jlong handle, jint which) {
  nvmlDevice_t device = POINTER(handle);
  nvmlReturn_t code;
  unsigned long long errors = 0, reasons = 0;
  nvmlMemory_t memory = {0};
  unsigned int corrected, uncorrected, pending = 0, failed = 0;
  nvmlEnableState_t retiring = 0;
  switch ((enum nvml_figure)which) {
    case FIGURE_UNCORRECTED_ECC:
      code = CALL(nvmlDeviceGetTotalEccErrors, device, MEMORY_ERROR_TYPE_UNCORRECTED, VOLATILE_ECC,
                  &errors);
      return code ? -code : (long long)(errors & INT64_MAX);
    case FIGURE_ROW_REMAP_PENDING:
    case FIGURE_ROW_REMAP_FAILED:
      code = CALL(nvmlDeviceGetRemappedRows, device, &corrected, &uncorrected, &pending, &failed);
      return code ? -code : (which == FIGURE_ROW_REMAP_PENDING ? pending : failed) != 0;
    case FIGURE_PAGE_RETIREMENT_PENDING:
      code = CALL(nvmlDeviceGetRetiredPagesPendingStatus, device, &retiring);
      return code ? -code : retiring != 0;
    case FIGURE_RECOVERY_ACTION: return recovery_action(whole(device));
    case FIGURE_MEMORY_USED:
    case FIGURE_MEMORY_TOTAL:
      code = CALL(nvmlDeviceGetMemoryInfo, device, &memory);
      return code ? -code : (long long)(which == FIGURE_MEMORY_USED ? memory.used : memory.total);
    case FIGURE_CLOCK_EVENTS:
      code = CALL(nvmlDeviceGetCurrentClocksEventReasons, whole(device), &reasons);
      return code ? -code : (long long)(reasons & INT64_MAX);
  }
  return -ERROR_INVALID_ARGUMENT;
}

static void unsubscribe(METHOD, jlong events) { (void)CALL(nvmlEventSetFree, POINTER(events)); }

static jlong subscribe(METHOD, jlong handle) {
  nvmlDevice_t device = POINTER(handle);
  nvmlEventSet_t events = NULL;
  unsigned long long types;
  // Asking for one type that the driver lacks would fail the whole request.
  if (CALL(nvmlDeviceGetSupportedEventTypes, whole(device), &types)) types = EVENT_XID;
  types &= EVENT_XID | EVENT_GPU_UNAVAILABLE | EVENT_RECOVERY_ACTION;
  nvmlReturn_t code = CALL(nvmlEventSetCreate, &events);
  if (code) return -code;
  code = CALL(nvmlDeviceRegisterEvents, whole(device), types, events);
  if (code) unsubscribe(env, self, (intptr_t)events);
  return code ? -code : (intptr_t)events;
}

static jlong await_xid(METHOD, jlong events, jlong device, jint millis) {
  enum { XID_GSP_TIMEOUT = 119, XID_RECOVERY_ACTION = 154 };
  unsigned int instance;
  nvmlEventData_t event = {0};
  nvmlReturn_t code = CALL(nvmlEventSetWait_v2, POINTER(events), &event, millis);
  if (code) return -code;
  // The kernel log has these two as Xids, and NVML as events of their own.
  if (event.eventType == EVENT_GPU_UNAVAILABLE) return XID_GSP_TIMEOUT;
  if (event.eventType == EVENT_RECOVERY_ACTION) return XID_RECOVERY_ACTION;
  bool siblings = event.gpuInstanceId != ~0u &&
                  !CALL(nvmlDeviceGetGpuInstanceId, POINTER(device), &instance) &&
                  event.gpuInstanceId != instance;
  return siblings ? -ERROR_TIMEOUT : (long long)event.eventData;
}

const JNINativeMethod NVML_METHODS[] = {
    {"start", "()I", start},
    {"stop", "()V", stop},
    {"narrow", "(J)J", narrow},
    {"deviceAt", "(I)J", device_at},
    {"deviceWith", "(Ljava/lang/String;)J", device_with},
    {"text", "(JI)Ljava/lang/String;", device_text},
    {"processes", "(J)[J", processes},
    {"figure", "(JI)J", figure},
    {"subscribe", "(J)J", subscribe},
    {"awaitXid", "(JJI)J", await_xid},
    {"unsubscribe", "(J)V", unsubscribe},
    {0},
};
