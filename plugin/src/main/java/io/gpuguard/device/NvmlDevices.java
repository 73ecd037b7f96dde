package io.gpuguard.device;

import io.gpuguard.shim.Nvml;
import java.util.HashSet;
import java.util.Set;

/** Finds a GPU's NVML handle. Each method returns one, a refusal that is evidence, or NOT_FOUND. */
final class NvmlDevices {
  static final long NOT_FOUND = 0;

  private final Nvml nvml;
  private final int count;

  NvmlDevices(Nvml nvml, int count) {
    this.nvml = nvml;
    this.count = count;
  }

  long at(String address, Assignment assignment) {
    if (!Assignment.isIndex(address)) {
      return withUuid(address);
    }
    // By default CUDA puts the fastest device first, and NVML goes by PCI address.
    return assignment.pciOrder || allOneModel()
        ? asCudaSeesIt(at(Integer.parseInt(address)))
        : NOT_FOUND;
  }

  /** The host's GPU, if it has just one. */
  long only() {
    return count == 1 ? Math.max(NOT_FOUND, asCudaSeesIt(at(0))) : NOT_FOUND;
  }

  /** Under MIG, CUDA's device is an instance, and NVML's is that instance's parent. */
  private long asCudaSeesIt(long device) {
    return device > 0 ? nvml.narrow(device) : device;
  }

  /**
   * CUDA doesn't say whether its UUID is a whole GPU's or a MIG instance's, so it is not taken for
   * a lost GPU's just because it can't be found.
   */
  long withCudaUuid(String bareUuid) {
    long instance = withUuid("MIG-" + bareUuid);
    return instance != NOT_FOUND ? instance : Math.max(NOT_FOUND, withUuid("GPU-" + bareUuid));
  }

  private long withUuid(String prefix) {
    if (prefix.startsWith("MIG-")) {
      // This call's "lost" may be about any GPU.
      return Math.max(NOT_FOUND, nvml.deviceWith(prefix));
    }
    long refusal = NOT_FOUND;
    for (int index = 0; index < count; index++) {
      long device = at(index);
      refusal = device == Nvml.GPU_IS_LOST || device == Nvml.UNKNOWN_ERROR ? device : refusal;
      String uuid = device > 0 ? nvml.text(device, Nvml.UUID) : null;
      if (uuid != null && uuid.regionMatches(true, 0, prefix, 0, prefix.length())) {
        return device;
      }
    }
    return refusal;
  }

  private long at(int index) {
    long device = nvml.deviceAt(index);
    return device > 0
            || device == Nvml.GPU_IS_LOST
            || device == Nvml.RESET_REQUIRED
            || device == Nvml.UNKNOWN_ERROR
        ? device
        : NOT_FOUND;
  }

  private boolean allOneModel() {
    Set<String> models = new HashSet<>();
    for (int index = 0; index < count; index++) {
      long device = at(index);
      String model = device > 0 ? nvml.text(device, Nvml.NAME) : null;
      if (model != null) {
        models.add(model);
      }
    }
    return models.size() <= 1;
  }

  /** False wherever NVML can't tell, as for a MIG instance. */
  boolean lacks(String address) {
    return Assignment.isIndex(address)
        ? Integer.parseInt(address) >= count
        : address.startsWith("GPU-") && withUuid(address) == NOT_FOUND;
  }
}
