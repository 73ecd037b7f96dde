package io.gpuguard.quarantine;

import io.gpuguard.incident.Gpu;
import io.gpuguard.incident.Quarantine;
import java.util.Collection;
import java.util.Comparator;
import java.util.Locale;
import org.apache.commons.text.similarity.LevenshteinDistance;
import org.jspecify.annotations.Nullable;

/** What the operator typed for a GPU: a UUID, an attempt at one, or a host. */
final class Target {
  private static final String UUID =
      "(?i)((GPU|MIG)-)?\\p{XDigit}{8}(-\\p{XDigit}{4}){3}-\\p{XDigit}{12}";

  /** Not a GPU's index or its PCI address. */
  private static final String HOST = "(?!\\d+$)[\\w.-]{1,253}";

  /** Real UUIDs differ nearly everywhere. */
  private static final int A_SLIP = 4;

  final String text;
  final boolean isHost;

  Target(String typed) {
    // As it is copied from nvidia-smi -L, which ends it with a bracket.
    text = typed.trim().replaceFirst("(?i)^\\(?UUID:\\s*", "").replaceFirst("[),.]+$", "");
    // Hosts are often called gpu-07 and the like, but have far fewer hexadecimal digits.
    isHost =
        !text.matches("(GPU|MIG)-\\p{XDigit}{4,7}|(?i)(GPU|MIG)-\\p{XDigit}{8}(-\\p{XDigit}*)*")
            && !(text.matches("(?i)((GPU|MIG)-?)?[\\w-]{28,40}")
                && Gpu.bare(text).replaceAll("[\\p{XDigit}-]", "").length() <= A_SLIP);
  }

  boolean isWellFormed() {
    return text.matches(isHost ? HOST : UUID);
  }

  Gpu gpu() {
    String prefix = text.regionMatches(true, 0, "MIG-", 0, 4) ? "MIG-" : "GPU-";
    return Gpu.of(prefix + Gpu.bare(text), null, null, null);
  }

  /** A host names all the records of its GPUs too, and needs no domain. */
  boolean names(Quarantine record) {
    String name = nameIn(record);
    return name != null
        && (distance(name) == 0
            || (isHost
                && name.toLowerCase(Locale.ROOT).startsWith(text.toLowerCase(Locale.ROOT) + ".")
                && text.matches(".*\\p{Alpha}.*")));
  }

  /** Null if none is of this one's kind. */
  @Nullable String nearest(Collection<Quarantine> records) {
    return records.stream()
        .map(this::nameIn)
        .filter(name -> name != null && !name.isEmpty())
        .min(Comparator.comparing(this::distance))
        .orElse(null);
  }

  boolean isASlipFor(String uuid) {
    return distance(uuid) <= A_SLIP;
  }

  private @Nullable String nameIn(Quarantine record) {
    return isHost ? record.host : record.gpu.uuid;
  }

  private int distance(String name) {
    return isHost
        ? LevenshteinDistance.getDefaultInstance()
            .apply(text.toLowerCase(Locale.ROOT), name.toLowerCase(Locale.ROOT))
        : LevenshteinDistance.getDefaultInstance().apply(Gpu.bare(text), Gpu.bare(name));
  }
}
