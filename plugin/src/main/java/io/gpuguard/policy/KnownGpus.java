package io.gpuguard.policy;

import io.gpuguard.record.Gpu;
import io.gpuguard.record.Quarantine;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Tells which GPU an executor or an incident means. A UUID identifies a GPU for certain. A host and
 * an address may not, because each container can see its own GPU as number 0.
 */
final class KnownGpus {
  final SharedRecords shared;
  private final boolean hostsArePods;

  /**
   * By {@link Gpu#key}, which ignores a UUID's prefix: with no NVML to tell it, an executor takes a
   * MIG instance for a whole GPU. The entry that stands for a whole host is under the host's name.
   */
  private final Map<String, KnownGpu> byKey = new HashMap<>();

  /** Each GPU that has a UUID, under the one host and address where it was last seen. */
  private final Map<String, Set<KnownGpu>> byAddress = new HashMap<>();

  /** Where hosts are pods, a host and address is a new name for the GPU at each launch. */
  KnownGpus(boolean hostsArePods) {
    this.hostsArePods = hostsArePods;
    shared = new SharedRecords(hostsArePods);
  }

  /**
   * Returns the GPU that evidence counts against. Evidence with no UUID is never held against a GPU
   * in use whose UUID is known.
   */
  @Nullable KnownGpu accused(String host, @Nullable Gpu gpu, long now) {
    if (gpu == null || (gpu.uuid == null && gpu.address == null)) {
      return null;
    }
    Set<KnownGpu> there = seenAt(Gpu.addressKey(host, gpu));
    KnownGpu known =
        gpu.uuid == null && there.size() == 1 && there.stream().allMatch(KnownGpu::isConvicted)
            ? there.iterator().next()
            : byKey.computeIfAbsent(Gpu.key(host, gpu), key -> new KnownGpu(this, host, gpu));
    if (gpu.uuid != null) {
      leaveAddress(known);
      known.host = host;
      known.identity = gpu;
      byAddress.computeIfAbsent(address(known), key -> new HashSet<>()).add(known);
    }
    known.lastSeen = now;
    return known;
  }

  /**
   * The GPU of an executor that reports no evidence. If the executor doesn't know the UUID yet,
   * this guesses by the address.
   */
  @Nullable KnownGpu likely(String host, @Nullable Gpu gpu, long now) {
    if (gpu != null && gpu.uuid == null && gpu.address != null) {
      Set<KnownGpu> there = seenAt(Gpu.addressKey(host, gpu));
      KnownGpu nameless = byKey.get(Gpu.addressKey(host, gpu));
      if (there.size() > 1) {
        return null;
      } else if (there.size() == 1 && (nameless == null || !nameless.isConvicted())) {
        KnownGpu only = there.iterator().next();
        only.lastSeen = now;
        return only;
      }
    }
    return accused(host, gpu, now);
  }

  KnownGpu wholeHost(String host, long now) {
    KnownGpu known = byKey.computeIfAbsent(host, key -> new KnownGpu(this, host, new Gpu()));
    known.lastSeen = now;
    return known;
  }

  /** This application's own evidence against the GPU's whole host, or else against the GPU. */
  @Nullable Quarantine evidenceAgainst(KnownGpu gpu) {
    KnownGpu host = byKey.get(gpu.host);
    return host != null && host.evidence != null ? host.evidence : gpu.evidence;
  }

  /** False if this GPU may be counted twice under two names, now or at the next launch. */
  boolean isDistinct(KnownGpu gpu) {
    return gpu.identity.uuid != null
        || (!hostsArePods && !gpu.isWholeHost() && seenAt(address(gpu)).isEmpty());
  }

  Stream<KnownGpu> all() {
    return byKey.values().stream();
  }

  void forget(Predicate<KnownGpu> which) {
    all().filter(which).forEach(this::leaveAddress);
    byKey.values().removeIf(which);
  }

  private void leaveAddress(KnownGpu gpu) {
    byAddress.computeIfPresent(
        address(gpu), (key, there) -> there.remove(gpu) && there.isEmpty() ? null : there);
  }

  private Set<KnownGpu> seenAt(String address) {
    return byAddress.getOrDefault(address, Collections.emptySet());
  }

  private static String address(KnownGpu gpu) {
    return Gpu.addressKey(gpu.host, gpu.identity);
  }
}
