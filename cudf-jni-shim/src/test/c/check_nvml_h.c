// Compiles only if our declarations agree with NVIDIA's (CUDA 12.6 or later).
#include <nvml.h>
#include <stddef.h>

#include "nvml_api.h"

#define SAME_TYPE(name, parameters) \
  _Static_assert(__builtin_types_compatible_p(__typeof__(name), nvmlReturn_t parameters), #name);
NVML_FUNCTIONS(SAME_TYPE)

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #theirs);
#define SAME_VALUE(name) SAME(name, NVML_##name)
#define SAME_FIELD(ours, theirs, field)       \
  SAME(sizeof(struct ours), sizeof(theirs))   \
  SAME(offsetof(struct ours, field), offsetof(theirs, field))
SAME(sizeof(int), sizeof(nvmlReturn_t))
SAME(sizeof(int), sizeof(nvmlEnableState_t))
SAME(sizeof(void *), sizeof(nvmlDevice_t))
SAME(sizeof(void *), sizeof(nvmlEventSet_t))
SAME_FIELD(nvml_pci_info, nvmlPciInfo_t, busIdLegacy)
SAME_FIELD(nvml_pci_info, nvmlPciInfo_t, busId)
SAME_FIELD(nvml_field_value, nvmlFieldValue_t, fieldId)
SAME_FIELD(nvml_field_value, nvmlFieldValue_t, nvmlReturn)
SAME_FIELD(nvml_field_value, nvmlFieldValue_t, value)
SAME_FIELD(nvml_event, nvmlEventData_t, eventData)
SAME_FIELD(nvml_event, nvmlEventData_t, eventType)
SAME_FIELD(nvml_event, nvmlEventData_t, gpuInstanceId)
SAME_FIELD(nvml_memory, nvmlMemory_t, total)
SAME_FIELD(nvml_memory, nvmlMemory_t, used)
SAME_FIELD(nvml_process, nvmlProcessInfo_t, usedGpuMemory)
SAME(EVENT_GPU_UNAVAILABLE, nvmlEventTypeGpuUnavailableError)
SAME(EVENT_RECOVERY_ACTION, nvmlEventTypeGpuRecoveryAction)
SAME(EVENT_XID, nvmlEventTypeXidCriticalError)
SAME_VALUE(ERROR_UNINITIALIZED)
SAME_VALUE(ERROR_INVALID_ARGUMENT)
SAME_VALUE(ERROR_NOT_SUPPORTED)
SAME_VALUE(ERROR_NOT_FOUND)
SAME_VALUE(ERROR_TIMEOUT)
SAME_VALUE(ERROR_LIBRARY_NOT_FOUND)
SAME_VALUE(ERROR_FUNCTION_NOT_FOUND)
SAME_VALUE(ERROR_GPU_IS_LOST)
SAME_VALUE(ERROR_UNKNOWN)
SAME_VALUE(MEMORY_ERROR_TYPE_UNCORRECTED)
SAME_VALUE(VOLATILE_ECC)
SAME_VALUE(FI_DEV_GET_GPU_RECOVERY_ACTION)
SAME_VALUE(VALUE_TYPE_UNSIGNED_INT)
// Numbers that the Java side interprets.
SAME(0x8, nvmlClocksThrottleReasonHwSlowdown)
SAME(0x20, nvmlClocksEventReasonSwThermalSlowdown)
SAME(0x40, nvmlClocksThrottleReasonHwThermalSlowdown)
SAME(0x80, nvmlClocksThrottleReasonHwPowerBrakeSlowdown)
SAME(16, NVML_ERROR_RESET_REQUIRED)
SAME(1, NVML_GPU_RECOVERY_ACTION_GPU_RESET)
SAME(2, NVML_GPU_RECOVERY_ACTION_NODE_REBOOT)
SAME(3, NVML_GPU_RECOVERY_ACTION_DRAIN_P2P)
SAME(4, NVML_GPU_RECOVERY_ACTION_DRAIN_AND_RESET)
