package io.gpuguard.incident;

import java.util.Locale;
import java.util.Objects;
import org.apache.commons.lang3.StringUtils;
import org.jspecify.annotations.Nullable;

/** What is known of a GPU's identity. */
public final class Gpu extends Stored {
  private static final long serialVersionUID = 1;

  public @Nullable String uuid;
  public @Nullable String pciBusId;
  public @Nullable String name;

  /** How Spark or CUDA_VISIBLE_DEVICES names it. Means something only together with the host. */
  public @Nullable String address;

  public static Gpu of(
      @Nullable String uuid,
      @Nullable String pciBusId,
      @Nullable String name,
      @Nullable String address) {
    Gpu gpu = new Gpu();
    gpu.uuid = uuid;
    gpu.pciBusId = pciBusId;
    gpu.name = name;
    gpu.address = address;
    return gpu;
  }

  /** CUDA gives a UUID without the "GPU-" or "MIG-" that NVML puts before it. */
  public boolean has(String bareUuid) {
    return uuid != null && uuid.endsWith(bareUuid);
  }

  public static String bare(String uuid) {
    return uuid.toLowerCase(Locale.ROOT).replaceFirst("^(gpu|mig)-", "");
  }

  /** The same for one GPU in any record. Without a UUID, it is as good as the host and address. */
  public static String key(String host, @Nullable Gpu gpu) {
    return gpu != null && gpu.uuid != null
        ? bare(gpu.uuid)
        : host + "/" + (gpu == null ? null : gpu.address);
  }

  /** For two GPUs of one executor. */
  public boolean isSameAs(Gpu other) {
    boolean named = uuid != null && other.uuid != null;
    return named ? Objects.equals(uuid, other.uuid) : Objects.equals(address, other.address);
  }

  /** For two GPUs of one host. False if they have no kind of name in common. */
  public boolean isKnownToDifferFrom(Gpu other) {
    if (uuid != null && other.uuid != null) {
      return !bare(uuid).equals(bare(other.uuid));
    }
    return StringUtils.isNumeric(address)
        && StringUtils.isNumeric(other.address)
        && !Objects.equals(address, other.address);
  }

  public static String label(@Nullable Gpu gpu) {
    if (gpu == null || (gpu.uuid == null && gpu.address == null)) {
      return "an unidentified GPU";
    }
    String id = gpu.uuid != null ? gpu.uuid : "GPU " + gpu.address;
    return Text.line(gpu.name == null ? id : id + " (" + gpu.name + ")", 200);
  }
}
