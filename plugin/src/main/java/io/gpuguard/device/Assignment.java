package io.gpuguard.device;

import io.gpuguard.record.Gpu;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Which GPUs an executor was given, as far as that can be told without initialising CUDA. */
public final class Assignment {
  /** Each an index, a UUID or the start of one. */
  final List<String> addresses;

  /** Nothing narrows the choice, so a host's only GPU is the one that the job would use. */
  final boolean unrestricted;

  /** CUDA numbers the devices as NVML does, whatever their models. */
  final boolean pciOrder;

  public Assignment(String[] sparkAddresses, Map<String, String> environment) {
    String visible = environment.get("CUDA_VISIBLE_DEVICES");
    // NVIDIA's container runtime reads this one, and shows the container that GPU as number 0.
    String contained = environment.getOrDefault("NVIDIA_VISIBLE_DEVICES", "").trim();
    String fallback = visible == null && isUuid(contained) ? contained : null;
    addresses =
        (sparkAddresses.length == 0
                ? Stream.of(choose(fallback, visible))
                : Arrays.stream(sparkAddresses).map(given -> choose(given.trim(), visible)))
            .filter(chosen -> isIndex(chosen) || isUuid(chosen))
            .map(chosen -> isIndex(chosen) && isUuid(contained) ? contained : chosen)
            .distinct()
            .collect(Collectors.toList());
    unrestricted = sparkAddresses.length == 0 && visible == null;
    pciOrder = "PCI_BUS_ID".equals(environment.get("CUDA_DEVICE_ORDER"));
  }

  /** Empty if there is no telling. */
  private static String choose(@Nullable String given, @Nullable String visible) {
    if (visible == null || (given != null && isUuid(given))) {
      return given == null ? "" : given;
    }
    String[] entries = visible.trim().split("\\s*,\\s*", -1);
    if (entries.length == 1) {
      return entries[0];
    }
    // Jobs pass Spark's address to cudaSetDevice, which counts the visible devices.
    boolean inRange = given != null && isIndex(given) && Integer.parseInt(given) < entries.length;
    return inRange ? entries[Integer.parseInt(given)] : "";
  }

  public boolean isEmpty() {
    return addresses.isEmpty();
  }

  /** Null unless there is exactly one address. */
  @Nullable String only() {
    return addresses.size() == 1 ? addresses.get(0) : null;
  }

  /** What an address says of its GPU by itself. */
  static Gpu identity(String address) {
    return Gpu.of(
        address.matches("(GPU|MIG)-[\\p{XDigit}-]{36}") ? address : null, null, null, address);
  }

  static boolean isIndex(String address) {
    return address.matches("\\d{1,4}");
  }

  private static boolean isUuid(String address) {
    return address.matches("(GPU|MIG)-[\\w/-]{1,90}");
  }
}
