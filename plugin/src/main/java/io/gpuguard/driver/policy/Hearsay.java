package io.gpuguard.driver.policy;

import io.gpuguard.driver.policy.Executors.Executor;
import io.gpuguard.driver.policy.KnownGpus.KnownGpu;
import io.gpuguard.incident.Quarantine;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** Withholds GPUs on the word of other applications and of operators, as far as it can afford. */
final class Hearsay {
  /**
   * How long a new executor waits for that word, or for the other GPUs that could spare its own.
   */
  static final long PATIENCE_MILLIS = 10_000;

  private final boolean hostsArePods;
  private final Quarantines quarantines;
  private final Trials trials;
  private final Executors executors;
  private final Set<KnownGpu> honoured = new HashSet<>();

  /** The application needed these GPUs. Withholding them again would starve the same job. */
  private final Set<String> overruled = new HashSet<>();

  private List<Quarantine> inForce = Collections.emptyList();
  private boolean awaited;

  Hearsay(
      boolean expected,
      boolean hostsArePods,
      Quarantines quarantines,
      Trials trials,
      Executors executors) {
    awaited = expected;
    this.hostsArePods = hostsArePods;
    this.quarantines = quarantines;
    this.trials = trials;
    this.executors = executors;
  }

  void heard(List<Quarantine> records) {
    awaited = false;
    inForce = records;
    overruled.retainAll(records.stream().map(record -> record.id).collect(Collectors.toSet()));
  }

  /** Returns whether it has withheld another GPU. */
  boolean review(long now) {
    for (KnownGpu gpu : new ArrayList<>(honoured)) {
      if (!quarantines.isWithheld(gpu)) {
        inForce.stream().filter(r -> covers(r, gpu)).forEach(r -> overruled.add(r.id));
      }
      if (!quarantines.isOnHearsay(gpu)) {
        honoured.remove(gpu);
      } else if (wordOn(gpu) == null || !trials.canSpare(gpu, now)) {
        honoured.remove(gpu);
        quarantines.release(gpu);
      }
    }
    int before = honoured.size();
    for (KnownGpu gpu :
        inForce.isEmpty() ? Collections.<KnownGpu>emptySet() : executors.gpusInUse()) {
      Quarantine word = quarantines.isWithheld(gpu) ? null : wordOn(gpu);
      if (word != null && trials.canSpare(gpu, now)) {
        honoured.add(gpu);
        quarantines.withholdOnHearsay(
            gpu,
            "it was quarantined by " + word.author() + " until " + word.until + ". " + word.reason);
      }
    }
    return honoured.size() > before;
  }

  /** Whether it is too soon to say if this executor, which is not withheld now, will be. */
  boolean isUndecided(Executor executor, long now) {
    return now - executor.joinedAt < PATIENCE_MILLIS
        && executor.gpus().stream().anyMatch(gpu -> awaited || wordOn(gpu) != null);
  }

  private @Nullable Quarantine wordOn(KnownGpu gpu) {
    return inForce.stream()
        .filter(record -> covers(record, gpu) && !overruled.contains(record.id))
        .findFirst()
        .orElse(null);
  }

  /** Every pod sees its GPU as number 0, so there a host and an address name none. */
  private boolean covers(Quarantine record, KnownGpu gpu) {
    return record.covers(gpu.host(), gpu.identity())
        && (!hostsArePods || record.takesWholeHost() || gpu.identity().uuid != null);
  }
}
