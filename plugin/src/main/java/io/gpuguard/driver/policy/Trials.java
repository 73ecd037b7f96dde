package io.gpuguard.driver.policy;

import io.gpuguard.driver.policy.KnownGpus.KnownGpu;
import io.gpuguard.driver.policy.Quarantines.Grounds;
import io.gpuguard.protocol.ExecutorStatus;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * Settles whether a GPU is bad when there is no evidence against it: it is withheld while its
 * partitions are tried on others. A trial at the third incident leaves them one attempt before the
 * breaker's default limit.
 */
final class Trials {
  /** An executor that is being replaced leaves its GPU without one for a while. */
  private static final long RECENT_MILLIS = 2 * ExecutorStatus.INTERVAL_MILLIS;

  private final Suspicions suspicions = new Suspicions();
  private final long timeout;
  private final Quarantines quarantines;
  private final KnownGpus gpus;
  private final Executors executors;

  Trials(long timeout, Quarantines quarantines, KnownGpus gpus, Executors executors) {
    this.timeout = timeout;
    this.quarantines = quarantines;
    this.gpus = gpus;
    this.executors = executors;
  }

  void suspect(Attribution attribution, Set<Partition> interrupted, long now) {
    KnownGpu gpu = attribution.gpu;
    if (gpu != null && !quarantines.isQuarantined(gpu)) {
      suspicions.add(gpu, attribution, interrupted, now);
      review(gpu, now);
    }
  }

  /** Withholds the GPU until the partition has been tried on another. False if there is none. */
  boolean tryElsewhere(Partition partition, KnownGpu gpu, long now) {
    suspicions.insist(gpu, partition);
    review(gpu, now);
    return quarantines.isWithheld(gpu);
  }

  void succeeded(Partition partition, KnownGpu on, long now) {
    if (suspicions.succeeded(partition, on, this::confirmed)) {
      reviewAll(now);
    }
  }

  private void confirmed(KnownGpu gpu, String faultId) {
    if (gpus.isDistinct(gpu)) {
      quarantines.announceSuspicion(gpu, faultId);
    }
  }

  void stagesEnded(Set<Integer> stages) {
    suspicions.stagesEnded(stages);
  }

  void forget(KnownGpu gpu) {
    suspicions.clear(gpu);
  }

  void tick(long now) {
    suspicions.expire(now - timeout);
    if (!withheldWithoutEvidence().isEmpty() && usableGpus(0).isEmpty()) {
      giveUp();
    }
    reviewAll(now);
  }

  /** Gives back every GPU withheld without evidence, and returns whether there was one. */
  boolean giveUp() {
    List<KnownGpu> unproven = withheldWithoutEvidence();
    unproven.forEach(suspicions::clear);
    unproven.forEach(quarantines::release);
    return !unproven.isEmpty();
  }

  private void reviewAll(long now) {
    Set<KnownGpu> open = suspicions.gpus();
    open.addAll(quarantines.withheld());
    open.forEach(gpu -> review(gpu, now));
  }

  private void review(KnownGpu gpu, long now) {
    if (quarantines.isQuarantined(gpu)) {
      return;
    }
    if (!suspicions.warrantTrial(gpu)) {
      quarantines.release(gpu);
    } else if (quarantines.isWithheld(gpu) || canSpare(gpu, now)) {
      String reason = suspicions.reasonToQuarantine(gpu);
      if (reason != null) {
        suspicions.clear(gpu);
        quarantines.quarantine(gpu, Grounds.SUSPICION, reason, now);
      } else {
        quarantines.putOnTrial(gpu, "it is on trial, while work that failed on it runs elsewhere.");
      }
    }
  }

  /** Suspicion and hearsay never take more than half of the GPUs, or the last one that works. */
  boolean canSpare(KnownGpu gpu, long now) {
    Set<KnownGpu> taken = new HashSet<>(withheldWithoutEvidence());
    taken.add(gpu);
    taken.addAll(executors.gpusBeside(taken));
    Set<KnownGpu> left = usableGpus(now - RECENT_MILLIS);
    left.removeAll(taken);
    return taken.size() <= left.size();
  }

  private Set<KnownGpu> usableGpus(long seenSince) {
    Set<KnownGpu> usable = executors.gpusInUse();
    gpus.all().filter(g -> gpus.isDistinct(g) && g.lastSeen() >= seenSince).forEach(usable::add);
    usable.removeIf(quarantines::isWithheld);
    return usable;
  }

  private List<KnownGpu> withheldWithoutEvidence() {
    List<KnownGpu> withheld = quarantines.withheld();
    withheld.removeIf(quarantines::isConvicted);
    return withheld;
  }
}
