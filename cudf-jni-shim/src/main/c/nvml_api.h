// The part of NVML that the shim calls. check_nvml_h.c holds it to NVIDIA's nvml.h.
#pragma once

struct nvml_pci_info {
  char busIdLegacy[16];
  unsigned int domain, bus, device, pciDeviceId, pciSubSystemId;
  char busId[32];
};

struct nvml_field_value {
  unsigned int fieldId, scopeId;
  long long timestamp, latencyUsec;
  int valueType, nvmlReturn;
  union {
    unsigned int uiVal;
    unsigned long long ullVal;
  } value;
};

struct nvml_event {
  struct nvmlDevice_st *device;
  unsigned long long eventType, eventData;
  unsigned int gpuInstanceId, computeInstanceId;
};

struct nvml_memory {
  unsigned long long total, free, used;
};

struct nvml_process {
  unsigned int pid;
  unsigned long long usedGpuMemory;
  unsigned int gpuInstanceId, computeInstanceId;
};

#ifndef NVML_API_VERSION
typedef int nvmlReturn_t;
typedef int nvmlMemoryErrorType_t;
typedef int nvmlEccCounterType_t;
typedef int nvmlEnableState_t;
typedef struct nvmlDevice_st *nvmlDevice_t;
typedef struct nvmlEventSet_st *nvmlEventSet_t;
typedef struct nvml_pci_info nvmlPciInfo_t;
typedef struct nvml_field_value nvmlFieldValue_t;
typedef struct nvml_event nvmlEventData_t;
typedef struct nvml_memory nvmlMemory_t;
typedef struct nvml_process nvmlProcessInfo_t;
#endif

enum {
  ERROR_UNINITIALIZED = 1,
  ERROR_INVALID_ARGUMENT = 2,
  ERROR_NOT_SUPPORTED = 3,
  ERROR_NOT_FOUND = 6,
  ERROR_TIMEOUT = 10,
  ERROR_LIBRARY_NOT_FOUND = 12,
  ERROR_FUNCTION_NOT_FOUND = 13,
  ERROR_GPU_IS_LOST = 15,
  MEMORY_ERROR_TYPE_UNCORRECTED = 1,
  VOLATILE_ECC = 0,
  FI_DEV_GET_GPU_RECOVERY_ACTION = 230,
  VALUE_TYPE_UNSIGNED_INT = 1,
  ERROR_UNKNOWN = 999,
  EVENT_XID = 0x8,
  EVENT_GPU_UNAVAILABLE = 0x4000,
  EVENT_RECOVERY_ACTION = 0x8000,
};

#define NVML_FUNCTIONS(X)                                                                      \
  X(nvmlInit_v2, (void))                                                                       \
  X(nvmlShutdown, (void))                                                                      \
  X(nvmlDeviceGetMaxMigDeviceCount, (nvmlDevice_t, unsigned int *))                            \
  X(nvmlDeviceGetMigDeviceHandleByIndex, (nvmlDevice_t, unsigned int, nvmlDevice_t *))         \
  X(nvmlDeviceGetDeviceHandleFromMigDeviceHandle, (nvmlDevice_t, nvmlDevice_t *))              \
  X(nvmlDeviceGetGpuInstanceId, (nvmlDevice_t, unsigned int *))                                \
  X(nvmlDeviceGetSupportedEventTypes, (nvmlDevice_t, unsigned long long *))                    \
  X(nvmlSystemGetDriverVersion, (char *, unsigned int))                                        \
  X(nvmlDeviceGetCount_v2, (unsigned int *))                                                   \
  X(nvmlDeviceGetHandleByIndex_v2, (unsigned int, nvmlDevice_t *))                             \
  X(nvmlDeviceGetHandleByUUID, (const char *, nvmlDevice_t *))                                 \
  X(nvmlDeviceGetUUID, (nvmlDevice_t, char *, unsigned int))                                   \
  X(nvmlDeviceGetName, (nvmlDevice_t, char *, unsigned int))                                   \
  X(nvmlDeviceGetPciInfo_v3, (nvmlDevice_t, nvmlPciInfo_t *))                                  \
  X(nvmlDeviceGetTotalEccErrors,                                                               \
    (nvmlDevice_t, nvmlMemoryErrorType_t, nvmlEccCounterType_t, unsigned long long *))         \
  X(nvmlDeviceGetRemappedRows,                                                                 \
    (nvmlDevice_t, unsigned int *, unsigned int *, unsigned int *, unsigned int *))            \
  X(nvmlDeviceGetRetiredPagesPendingStatus, (nvmlDevice_t, nvmlEnableState_t *))               \
  X(nvmlDeviceGetFieldValues, (nvmlDevice_t, int, nvmlFieldValue_t *))                         \
  X(nvmlDeviceGetMemoryInfo, (nvmlDevice_t, nvmlMemory_t *))                                   \
  X(nvmlDeviceGetCurrentClocksEventReasons, (nvmlDevice_t, unsigned long long *))              \
  X(nvmlDeviceGetComputeRunningProcesses_v3,                                                   \
    (nvmlDevice_t, unsigned int *, nvmlProcessInfo_t *))                                       \
  X(nvmlEventSetCreate, (nvmlEventSet_t *))                                                    \
  X(nvmlEventSetFree, (nvmlEventSet_t))                                                        \
  X(nvmlDeviceRegisterEvents, (nvmlDevice_t, unsigned long long, nvmlEventSet_t))              \
  X(nvmlEventSetWait_v2, (nvmlEventSet_t, nvmlEventData_t *, unsigned int))
