package io.gpuguard.cli;

import io.gpuguard.record.Gpu;
import io.gpuguard.record.Quarantine;
import java.util.Collection;
import java.util.Comparator;
import java.util.Locale;
import java.util.function.UnaryOperator;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.text.similarity.LevenshteinDistance;
import org.jspecify.annotations.Nullable;

/** What the operator typed for a GPU: a UUID, a mistyped UUID, a host, or a host and an index. */
final class GpuArgument {
  private static final String UUID =
      "(?i)((GPU|MIG)-)?\\p{XDigit}{8}(-\\p{XDigit}{4}){3}-\\p{XDigit}{12}";

  /** Not a GPU's index or its PCI address. */
  private static final String HOST = "(?!\\d+$)[\\w.-]{1,253}";

  /** Real UUIDs differ nearly everywhere. */
  private static final int MAX_TYPOS = 4;

  final String text;
  final boolean isHost;

  /** For a GPU whose UUID the plugin never learnt, Spark's address for it on that host. */
  private final @Nullable String address;

  GpuArgument(String typed) {
    // As it is copied from nvidia-smi -L, which ends it with a bracket.
    String whole = typed.trim().replaceFirst("(?i)^\\(?UUID:\\s*", "").replaceFirst("[),.]+$", "");
    address = whole.matches(".+/\\d{1,4}") ? StringUtils.substringAfterLast(whole, "/") : null;
    text = address == null ? whole : StringUtils.substringBeforeLast(whole, "/");
    // Hosts are often called gpu-07 and the like, but have far fewer hexadecimal digits.
    isHost =
        !text.matches("(GPU|MIG)-\\p{XDigit}{4,7}|(?i)(GPU|MIG)-\\p{XDigit}{8}(-\\p{XDigit}*)*")
            && !(text.matches("(?i)((GPU|MIG)-?)?[\\w-]{28,40}")
                && Gpu.bare(text).replaceAll("[\\p{XDigit}-]", "").length() <= MAX_TYPOS);
  }

  boolean isWellFormed() {
    return address == null && text.matches(isHost ? HOST : UUID);
  }

  Gpu gpu() {
    String prefix = text.regionMatches(true, 0, "MIG-", 0, 4) ? "MIG-" : "GPU-";
    return Gpu.of(prefix + Gpu.bare(text), null, null, null);
  }

  boolean hasAnAddress() {
    return address != null;
  }

  /** A host names all the records of its GPUs too. */
  boolean names(Quarantine record) {
    if (!isHost) {
      return record.gpu.has(text);
    }
    return isSameHost(text, record.host) && (address == null || address.equals(record.gpu.address));
  }

  /** Releasing a host leaves the quarantines of its single GPUs in force. */
  boolean isReleasedWith(Quarantine record) {
    return names(record) && record.takesWholeHost() == (isHost && address == null);
  }

  /** What to type to release this record. */
  static String nameFor(Quarantine record) {
    return record.takesWholeHost()
        ? record.host
        : record.gpu.uuid != null ? record.gpu.uuid : record.host + "/" + record.gpu.address;
  }

  /** Either name may lack the domain. */
  static boolean isSameHost(String one, String other) {
    return !one.isEmpty()
        && (one.equalsIgnoreCase(other) || isShortFor(one, other) || isShortFor(other, one));
  }

  private static boolean isShortFor(String name, String longer) {
    return StringUtils.startsWithIgnoreCase(longer, name + ".") && name.matches(".*\\p{Alpha}.*");
  }

  /** Null if none is of this one's kind. */
  @Nullable String nearest(Collection<Quarantine> records) {
    return records.stream()
        .map(record -> isHost ? record.host : record.gpu.uuid)
        .filter(name -> name != null && !name.isEmpty())
        .min(Comparator.comparing(this::distance))
        .orElse(null);
  }

  boolean isATypoOf(String uuid) {
    return distance(uuid) <= MAX_TYPOS;
  }

  private int distance(String name) {
    UnaryOperator<String> plain = isHost ? host -> host.toLowerCase(Locale.ROOT) : Gpu::bare;
    return LevenshteinDistance.getDefaultInstance().apply(plain.apply(text), plain.apply(name));
  }
}
