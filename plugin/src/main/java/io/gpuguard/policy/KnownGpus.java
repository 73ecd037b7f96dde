package io.gpuguard.policy;

import io.gpuguard.record.Gpu;
import io.gpuguard.record.Quarantine;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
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
  /** One GPU. Executors come and go on it. */
  static final class KnownGpu {
    private String host;
    private Gpu identity;
    private long lastSeen;

    private KnownGpu(String host, Gpu identity) {
      this.host = host;
      this.identity = identity;
    }

    String host() {
      return host;
    }

    Gpu identity() {
      return identity;
    }

    /** Whether this stands for all the GPUs of its host. */
    boolean isWholeHost() {
      return identity.uuid == null && identity.address == null;
    }

    long lastSeen() {
      return lastSeen;
    }

    /** Makes a record about this GPU, with no id or times yet. */
    Quarantine record(String kind, String reason) {
      return Quarantine.of(kind, host, isWholeHost() ? null : identity, reason);
    }

    @Override
    public String toString() {
      return (isWholeHost() ? "every GPU" : Gpu.label(identity)) + " on " + host;
    }
  }

  private final boolean hostsArePods;
  private final Map<String, KnownGpu> byUuid = new LinkedHashMap<>();
  private final Map<String, KnownGpu> withoutUuid = new LinkedHashMap<>();

  /** Each GPU of {@link #byUuid}, under the one host and address where it was last seen. */
  private final Map<String, Set<KnownGpu>> byAddress = new HashMap<>();

  /** Where hosts are pods, a host and address is a new name for the GPU at each launch. */
  KnownGpus(boolean hostsArePods) {
    this.hostsArePods = hostsArePods;
  }

  /**
   * Returns the GPU that evidence counts against. Evidence with no UUID is never held against a GPU
   * in use whose UUID is known.
   */
  @Nullable KnownGpu accused(
      String host, @Nullable Gpu gpu, Predicate<KnownGpu> convicted, long now) {
    if (gpu == null || (gpu.uuid == null && gpu.address == null)) {
      return null;
    }
    KnownGpu known;
    if (gpu.uuid != null) {
      // With no NVML to tell it, an executor takes a MIG instance for a whole GPU.
      known = byUuid.computeIfAbsent(Gpu.bare(gpu.uuid), uuid -> new KnownGpu(host, gpu));
      leaveAddress(known);
      known.host = host;
      known.identity = gpu;
      byAddress.computeIfAbsent(address(known), key -> new HashSet<>()).add(known);
    } else {
      Set<KnownGpu> there = seenAt(Gpu.addressKey(host, gpu));
      known =
          there.size() == 1 && there.stream().allMatch(convicted)
              ? there.iterator().next()
              : withoutUuid.computeIfAbsent(
                  Gpu.addressKey(host, gpu), key -> new KnownGpu(host, gpu));
    }
    known.lastSeen = now;
    return known;
  }

  /**
   * The GPU of an executor that reports no evidence. If the executor doesn't know the UUID yet,
   * this guesses by the address.
   */
  @Nullable KnownGpu likely(
      String host, @Nullable Gpu gpu, Predicate<KnownGpu> convicted, long now) {
    if (gpu != null && gpu.uuid == null && gpu.address != null) {
      Set<KnownGpu> there = seenAt(Gpu.addressKey(host, gpu));
      KnownGpu nameless = withoutUuid.get(Gpu.addressKey(host, gpu));
      if (there.size() > 1) {
        return null;
      } else if (there.size() == 1 && (nameless == null || !convicted.test(nameless))) {
        KnownGpu only = there.iterator().next();
        only.lastSeen = now;
        return only;
      }
    }
    return accused(host, gpu, convicted, now);
  }

  KnownGpu wholeHost(String host, long now) {
    KnownGpu known = withoutUuid.computeIfAbsent(host, key -> new KnownGpu(host, new Gpu()));
    known.lastSeen = now;
    return known;
  }

  /** False if this GPU may be counted twice under two names, now or at the next launch. */
  boolean isDistinct(KnownGpu gpu) {
    return gpu.identity.uuid != null
        || (!hostsArePods && !gpu.isWholeHost() && seenAt(address(gpu)).isEmpty());
  }

  Stream<KnownGpu> all() {
    return Stream.concat(byUuid.values().stream(), withoutUuid.values().stream());
  }

  void forget(Predicate<KnownGpu> which) {
    byUuid.values().stream().filter(which).forEach(this::leaveAddress);
    byUuid.values().removeIf(which);
    withoutUuid.values().removeIf(which);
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
