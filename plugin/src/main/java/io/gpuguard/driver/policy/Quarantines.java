package io.gpuguard.driver.policy;

import io.gpuguard.driver.policy.Executors.Executor;
import io.gpuguard.driver.policy.KnownGpus.KnownGpu;
import io.gpuguard.incident.Quarantine;
import io.gpuguard.incident.Text;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/** Which GPUs get no tasks, why, and for how long. */
final class Quarantines {
  private static final long RELAPSE_MILLIS = TimeUnit.DAYS.toMillis(1);
  private static final long MAX_TERM = TimeUnit.DAYS.toMillis(365);

  enum Grounds {
    /** Withheld, unannounced, while the partitions that failed on it are tried on other GPUs. */
    TRIAL,
    SUSPICION,
    /** Another application or an operator says so, and decides for how long. */
    HEARSAY,
    EVIDENCE
  }

  private static final class Withholding {
    final Grounds grounds;
    final String reason;

    Withholding(Grounds grounds, String reason) {
      this.grounds = grounds;
      this.reason = reason;
    }
  }

  private static final class Term {
    final long length;
    final long until;

    Term(long length, long now) {
      this.length = length;
      this.until = now + length;
    }
  }

  private final long timeout;
  private final Actions actions;
  private final Map<KnownGpu, Withholding> withheld = new LinkedHashMap<>();

  private final Map<String, KnownGpu> withheldHosts = new HashMap<>();

  /** Each GPU's latest, for as long as another would be a relapse. */
  private final Map<KnownGpu, Term> terms = new HashMap<>();

  Quarantines(long timeout, Actions actions) {
    this.timeout = timeout;
    this.actions = actions;
  }

  void putOnTrial(KnownGpu gpu, String reason) {
    withheld.put(gpu, new Withholding(Grounds.TRIAL, reason));
  }

  void withholdOnHearsay(KnownGpu gpu, String reason) {
    withheld.put(gpu, new Withholding(Grounds.HEARSAY, reason));
  }

  /** Under action=log: says once a term what it would have done, and withholds nothing. */
  void pretend(KnownGpu gpu, String reason, long now) {
    Term last = terms.get(gpu);
    if (last == null || now >= last.until) {
      terms.put(gpu, new Term(timeout, now));
      actions.announce(record(Quarantine.WOULD_QUARANTINE, gpu, reason), timeout);
    }
  }

  /** For other applications to add up. */
  void announceSuspicion(KnownGpu gpu, String incidentId) {
    String reason =
        "The work that incident " + incidentId + " interrupted succeeded on other GPUs.";
    actions.announce(record(Quarantine.SUSPICION, gpu, reason), timeout);
  }

  private static Quarantine record(String kind, KnownGpu gpu, String reason) {
    return Quarantine.of(kind, gpu.host(), gpu.isWholeHost() ? null : gpu.identity(), reason);
  }

  void quarantine(KnownGpu gpu, Grounds grounds, String reason, long now) {
    Term last = terms.get(gpu);
    long length = last == null ? timeout : last.length;
    // Evidence that confirms a suspicion is no relapse.
    if (last != null && !isQuarantined(gpu)) {
      length = Math.min(2 * length, MAX_TERM);
    }
    terms.put(gpu, new Term(length, now));
    withheld.put(gpu, new Withholding(grounds, reason));
    if (gpu.isWholeHost()) {
      withheldHosts.put(gpu.host(), gpu);
    }
    Quarantine record = record(Quarantine.QUARANTINE, gpu, reason);
    record.onSuspicion = grounds == Grounds.SUSPICION;
    actions.announce(record, length);
  }

  /** After a repair, another quarantine is no relapse. */
  void pardon(KnownGpu gpu) {
    release(gpu);
    terms.remove(gpu);
  }

  void release(KnownGpu gpu) {
    withheld.remove(gpu);
    withheldHosts.remove(gpu.host(), gpu);
  }

  /** The GPU's host if that is withheld, and else the GPU. */
  private KnownGpu covering(KnownGpu gpu) {
    return withheldHosts.getOrDefault(gpu.host(), gpu);
  }

  void expire(long now) {
    terms.forEach(
        (gpu, term) -> {
          if (isQuarantined(gpu) && !isOnHearsay(gpu) && now >= term.until) {
            release(gpu);
          }
        });
    terms.values().removeIf(term -> now - term.until >= RELAPSE_MILLIS);
  }

  boolean isConvicted(KnownGpu gpu) {
    return grounds(gpu) == Grounds.EVIDENCE;
  }

  boolean isOnHearsay(KnownGpu gpu) {
    Withholding withholding = withheld.get(gpu);
    return withholding != null && withholding.grounds == Grounds.HEARSAY;
  }

  /** Null for a GPU that is in use. */
  private @Nullable Grounds grounds(KnownGpu gpu) {
    Withholding withholding = withheld.get(covering(gpu));
    return withholding == null ? null : withholding.grounds;
  }

  boolean isWithheld(@Nullable KnownGpu gpu) {
    return gpu != null && withheld.containsKey(covering(gpu));
  }

  /** One of the executor's GPUs, if any is withheld. */
  @Nullable KnownGpu withheldOf(Executor executor) {
    return isWithheld(executor.gpu())
        ? executor.gpu()
        : executor.gpus().stream().filter(this::isWithheld).findFirst().orElse(null);
  }

  boolean isQuarantined(KnownGpu gpu) {
    return isWithheld(gpu) && grounds(gpu) != Grounds.TRIAL;
  }

  boolean remembers(KnownGpu gpu) {
    return isWithheld(gpu) || terms.containsKey(gpu);
  }

  List<KnownGpu> withheld() {
    return new ArrayList<>(withheld.keySet());
  }

  /** The GPU, and why it is withheld. */
  String describe(KnownGpu gpu) {
    Withholding withholding = withheld.get(covering(gpu));
    return Text.line(covering(gpu) + (withholding == null ? "" : ": " + withholding.reason), 768);
  }
}
