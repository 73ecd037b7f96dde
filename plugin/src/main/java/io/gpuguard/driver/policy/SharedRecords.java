package io.gpuguard.driver.policy;

import static java.util.stream.Collectors.toSet;

import io.gpuguard.driver.policy.KnownGpus.KnownGpu;
import io.gpuguard.incident.Gpu;
import io.gpuguard.incident.Quarantine;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** The quarantines in force that other applications and operators have left, by what they name. */
final class SharedRecords {
  private final boolean hostsArePods;
  private final Map<String, Quarantine> byName = new HashMap<>();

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
    byName.clear();
    for (Quarantine record : records) {
      if (!overruled.contains(record.id)) {
        names(record.host, record.gpu, record.takesWholeHost())
            .forEach(name -> byName.merge(name, record, SharedRecords::firmer));
      }
    }
  }

  void overrule(Predicate<Quarantine> which) {
    inForce.stream().filter(which).forEach(record -> overruled.add(record.id));
    replace(inForce);
  }

  /** A record with no UUID never covers a GPU that has one. */
  @Nullable Quarantine on(KnownGpu gpu) {
    Stream<String> own = names(gpu.host(), gpu.identity(), false).limit(1);
    return byName.isEmpty()
        ? null
        : Stream.concat(own, names(gpu.host(), gpu.identity(), true))
            .map(byName::get)
            .filter(Objects::nonNull)
            .reduce(SharedRecords::firmer)
            .orElse(null);
  }

  /**
   * The names that a GPU can be matched by, the UUID first. Every pod sees its GPU as number 0, so
   * on Kubernetes an address is no name.
   */
  private Stream<String> names(String host, Gpu gpu, boolean wholeHost) {
    String place = host.toLowerCase(Locale.ROOT) + "/";
    return wholeHost
        ? Stream.of(place)
        : Stream.of(
                gpu.uuid == null ? null : Gpu.bare(gpu.uuid),
                gpu.address == null || hostsArePods ? null : place + gpu.address)
            .filter(Objects::nonNull);
  }

  private static Quarantine firmer(Quarantine first, Quarantine second) {
    return second.wasAddedByAnOperator() || (first.onSuspicion && !second.onSuspicion)
        ? second
        : first;
  }
}
