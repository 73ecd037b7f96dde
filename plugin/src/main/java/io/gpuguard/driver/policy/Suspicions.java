package io.gpuguard.driver.policy;

import io.gpuguard.driver.policy.KnownGpus.KnownGpu;
import io.gpuguard.incident.Ledger;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.function.BiConsumer;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Incidents that may be a GPU's fault though nothing says so. One is confirmed when all that it
 * interrupted has succeeded on other GPUs, and dropped when that can no longer happen.
 */
final class Suspicions {
  private static final int ENOUGH = Ledger.SUSPICIONS_TO_QUARANTINE;
  private static final int MAX_KEPT = 1000;

  private static final class Suspicion {
    final KnownGpu gpu;
    final String faultId;
    final long at;
    final Set<Partition> unfinished = new HashSet<>();

    /** Another process may be the cause. That can put the GPU on trial, and confirms nothing. */
    final boolean bystander;

    /** What else speaks against the GPU. With that, one suspicion is enough. */
    @Nullable String sign;

    /** A job is about to be cancelled on the strength of it. */
    boolean decisive;

    Suspicion(KnownGpu gpu, String faultId, long at, boolean bystander) {
      this.gpu = gpu;
      this.faultId = faultId;
      this.at = at;
      this.bystander = bystander;
    }
  }

  private final Deque<Suspicion> all = new ArrayDeque<>();

  /** Executors that died of one fault add up to one suspicion. */
  void add(KnownGpu gpu, Attribution attribution, Set<Partition> interrupted, long now) {
    if (attribution.sameFaultAs == null) {
      if (all.size() == MAX_KEPT) {
        all.remove();
      }
      all.add(new Suspicion(gpu, attribution.faultId(), now, attribution.incident.blame.bystander));
    }
    against(gpu)
        .filter(suspicion -> suspicion.faultId.equals(attribution.faultId()))
        .forEach(
            suspicion -> {
              suspicion.unfinished.addAll(interrupted);
              if (attribution.target == Attribution.Target.DOUBTED_GPU) {
                suspicion.sign = attribution.incident.blame.evidence;
              }
            });
  }

  /** Makes it enough for a trial that this partition has yet to succeed elsewhere. */
  void insist(KnownGpu gpu, Partition partition) {
    against(gpu).forEach(s -> s.decisive |= s.unfinished.contains(partition));
  }

  /**
   * Returns whether this changed any suspicion, and names the GPU and fault of each it confirms.
   */
  boolean succeeded(Partition partition, KnownGpu on, BiConsumer<KnownGpu, String> confirmed) {
    boolean changed =
        all.removeIf(s -> s.gpu.equals(on) && (s.bystander || s.unfinished.contains(partition)));
    for (Suspicion suspicion : all) {
      if (suspicion.unfinished.remove(partition)) {
        changed = true;
        if (suspicion.unfinished.isEmpty()) {
          confirmed.accept(suspicion.gpu, suspicion.faultId);
        }
      }
    }
    return changed;
  }

  void stagesEnded(Set<Integer> stages) {
    all.removeIf(s -> s.unfinished.stream().anyMatch(p -> stages.contains(p.stage)));
  }

  void expire(long before) {
    all.removeIf(suspicion -> suspicion.at <= before);
  }

  void clear(KnownGpu gpu) {
    all.removeIf(suspicion -> suspicion.gpu.equals(gpu));
  }

  boolean warrantTrial(KnownGpu gpu) {
    return against(gpu).count() >= ENOUGH
        || against(gpu).anyMatch(s -> s.sign != null || (s.decisive && !s.unfinished.isEmpty()));
  }

  /** Null until enough are confirmed. */
  @Nullable String reasonToQuarantine(KnownGpu gpu) {
    List<Suspicion> confirmed =
        against(gpu)
            .filter(s -> !s.bystander && s.unfinished.isEmpty())
            .collect(Collectors.toList());
    for (Suspicion suspicion : confirmed) {
      if (suspicion.sign != null) {
        return suspicion.sign + " Its work then succeeded on another GPU.";
      }
    }
    return confirmed.size() < ENOUGH
        ? null
        : ENOUGH + " incidents whose work then succeeded on other GPUs.";
  }

  Set<KnownGpu> gpus() {
    return all.stream().map(s -> s.gpu).collect(Collectors.toCollection(LinkedHashSet::new));
  }

  private Stream<Suspicion> against(KnownGpu gpu) {
    return all.stream().filter(suspicion -> suspicion.gpu.equals(gpu));
  }
}
