package io.gpuguard.policy;

import static java.util.stream.Collectors.toSet;

import io.gpuguard.record.Gpu;
import io.gpuguard.record.Quarantine;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The quarantines in force that other applications and operators have written, indexed by the GPU
 * or host that they name.
 */
final class SharedRecords {
  private final boolean hostsArePods;
  private final Map<String, Quarantine> byKey = new HashMap<>();

  /**
   * The ids of other applications' comparisons that a job here has had to ignore for want of GPUs.
   */
  private final Set<String> overruled = new HashSet<>();

  private List<Quarantine> inForce = Collections.emptyList();

  SharedRecords(boolean hostsArePods) {
    this.hostsArePods = hostsArePods;
  }

  void replace(List<Quarantine> records) {
    inForce = records;
    overruled.retainAll(records.stream().map(record -> record.id).collect(toSet()));
    byKey.clear();
    for (Quarantine record : records) {
      if (!overruled.contains(record.id)) {
        keysOf(record).forEach(key -> byKey.merge(key, record, SharedRecords::firmer));
      }
    }
  }

  /** Ignores other applications' comparisons against these GPUs from now on. */
  void overrule(List<KnownGpu> gpus) {
    inForce.stream()
        .filter(record -> record.onSuspicion)
        .filter(record -> gpus.stream().anyMatch(gpu -> record.covers(gpu.host, gpu.identity)))
        .forEach(record -> overruled.add(record.id));
    replace(inForce);
  }

  /** Every pod sees its GPU as number 0, so on Kubernetes an address identifies no GPU. */
  private Stream<String> keysOf(Quarantine record) {
    return record.keys().stream()
        .filter(
            key ->
                !hostsArePods
                    || record.takesWholeHost()
                    || !key.equals(Gpu.addressKey(record.host, record.gpu)));
  }

  /** The record against this GPU or its whole host, if there is one. */
  @Nullable Quarantine on(KnownGpu gpu) {
    return byKey.isEmpty()
        ? null
        : Stream.of(gpu.identity, null)
            .map(identity -> byKey.get(Gpu.key(gpu.host, identity)))
            .filter(Objects::nonNull)
            .reduce(SharedRecords::firmer)
            .orElse(null);
  }

  private static Quarantine firmer(Quarantine first, Quarantine second) {
    return second.wasAddedByAnOperator() || (first.onSuspicion && !second.onSuspicion)
        ? second
        : first;
  }
}
