package io.gpuguard.driver.policy;

import io.gpuguard.driver.policy.KnownGpus.KnownGpu;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Roots;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** The incidents that one partition has been running in since it last succeeded. */
final class Strikes {
  private static final int TO_SUSPECT = 2;
  private static final long WINDOW_MARGIN_MILLIS = 2000;

  private static final class Strike {
    final String faultId;
    final Roots.Brief brief;
    final @Nullable KnownGpu gpu;
    final boolean reporter;
    final boolean alone;

    /** Only a suspect waits for earlier tasks' kernels to end, so only its fault is proof. */
    final boolean asSuspect;

    /** Another stage's executor on the same GPU died of this fault too, as happens under MPS. */
    boolean shared;

    Strike(Attribution attribution, Incident.Task task, boolean asSuspect) {
      Incident incident = attribution.incident;
      this.faultId = attribution.faultId();
      this.brief = new Roots.Brief(incident);
      this.gpu = attribution.gpu;
      this.reporter = task.reporter;
      this.alone = incident.faultedAlone();
      this.asSuspect = asSuspect;
    }
  }

  private final List<Strike> strikes = new ArrayList<>(2);
  private long longestRun;

  /**
   * A suspect that had outlived its window gets no strike in company. That still counts against
   * something finite: its next window is over twice as long, and its task has an end.
   */
  void add(Attribution attribution, Incident.Task task, boolean isolating) {
    long ran = task.ranMillis == null ? 0 : task.ranMillis;
    boolean suspect = isolating && isSuspect();
    if (!suspect || ran <= window() || attribution.incident.faultedAlone()) {
      strikes.add(new Strike(attribution, task, suspect));
    }
    longestRun = Math.max(longestRun, ran);
  }

  int count() {
    return strikes.size();
  }

  boolean isSuspect() {
    return count() >= TO_SUSPECT;
  }

  /** A fault of its own would come within this time of its start, even on a cold executor. */
  long window() {
    return 2 * longestRun + WINDOW_MARGIN_MILLIS;
  }

  long timesReporter() {
    return strikes.stream().filter(strike -> strike.reporter).count();
  }

  boolean faultedAlone() {
    return strikes.stream().anyMatch(strike -> strike.alone && !strike.shared);
  }

  boolean faultedInIsolation() {
    // If the fault before was shared, the latest may yet turn out to be.
    int settled = count() > 1 && strikes.get(count() - 2).shared ? count() - 1 : count();
    return strikes.stream().limit(settled).anyMatch(s -> s.alone && s.asSuspect && !s.shared);
  }

  void markShared(String faultId) {
    strikes.forEach(strike -> strike.shared |= strike.faultId.equals(faultId));
  }

  /** The GPU that it has faulted alone on, if there is just one. */
  @Nullable KnownGpu onlyGpu() {
    Set<@Nullable KnownGpu> gpus = new HashSet<>();
    strikes.stream().filter(strike -> strike.alone).forEach(strike -> gpus.add(strike.gpu));
    return gpus.size() == 1 ? gpus.iterator().next() : null;
  }

  Roots roots() {
    Roots roots = new Roots();
    strikes.forEach(strike -> roots.add(strike.brief));
    return roots;
  }

  Set<String> faultIds() {
    return strikes.stream().map(strike -> strike.faultId).collect(Collectors.toSet());
  }

  void withdraw(Set<String> faultIds) {
    strikes.removeIf(strike -> faultIds.contains(strike.faultId));
  }

  void withdraw(KnownGpu gpu) {
    strikes.removeIf(strike -> gpu.equals(strike.gpu));
  }
}
