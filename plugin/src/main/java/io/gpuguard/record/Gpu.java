package io.gpuguard.record;

import java.util.Arrays;
import java.util.List;
import java.util.Locale;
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

  /**
   * The one definition of "the same GPU". A GPU is identified by its UUID, and by its host and
   * address only where the UUID is not known. A null GPU stands for its whole host.
   */
  public static String key(String host, @Nullable Gpu gpu) {
    return gpu != null && gpu.uuid != null ? bare(gpu.uuid) : addressKey(host, gpu);
  }

  /** The key that this GPU has for anyone who doesn't know its UUID. */
  public static String addressKey(String host, @Nullable Gpu gpu) {
    return host.toLowerCase(Locale.ROOT) + "/" + (gpu == null ? null : gpu.address);
  }

  /** Each key that means this GPU: its own, and that of its address if it has one. */
  public List<String> keys(String host) {
    return address == null
        ? Arrays.asList(key(host, this))
        : Arrays.asList(key(host, this), addressKey(host, this));
  }

  /** CUDA gives a UUID without the "GPU-" or "MIG-" that NVML puts before it. */
  public static String bare(String uuid) {
    return uuid.toLowerCase(Locale.ROOT).replaceFirst("^(gpu|mig)-", "");
  }

  public boolean has(String someUuid) {
    return key("", this).equals(bare(someUuid));
  }

  /** For two GPUs of one host. */
  public boolean isSameAs(Gpu other) {
    return keys("").contains(key("", other)) || other.keys("").contains(key("", this));
  }

  /** For two GPUs of one host. False unless both have a UUID or both have an index. */
  public boolean isKnownToDifferFrom(Gpu other) {
    boolean comparable =
        (uuid != null && other.uuid != null)
            || (StringUtils.isNumeric(address) && StringUtils.isNumeric(other.address));
    return comparable && !isSameAs(other);
  }

  public static String label(@Nullable Gpu gpu) {
    if (gpu == null || (gpu.uuid == null && gpu.address == null)) {
      return "an unidentified GPU";
    }
    String id = gpu.uuid != null ? gpu.uuid : "GPU " + gpu.address;
    return Text.line(gpu.name == null ? id : id + " (" + gpu.name + ")", 200);
  }
}
