package io.gpuguard.policy;

import static java.util.stream.Collectors.toList;

import io.gpuguard.config.Settings;
import io.gpuguard.policy.KnownGpus.KnownGpu;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.Text;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Which GPUs are quarantined, why, and for how long. A quarantine on evidence from the device, or
 * by an operator, lasts until it is released. A quarantine by comparison expires, and ends early
 * for a job that has no other GPU.
 */
final class Quarantines {
  private static final long RELAPSE_MILLIS = TimeUnit.DAYS.toMillis(1);
  private static final long MAX_TERM = TimeUnit.DAYS.toMillis(365);
  private static final long FIRST_BRIEF_TERM = TimeUnit.MINUTES.toMillis(1);

  /** A quarantine by this application's own comparison. */
  private static final class Term {
    final Quarantine record;
    final long length;
    final long until;
    boolean inForce = true;

    Term(Quarantine record, long length, long now) {
      this.record = record;
      this.length = length;
      until = now + length;
    }
  }

  final SharedRecords shared;
  private final Settings settings;
  private final Actions actions;

  /** This application's own evidence, against GPUs and against whole hosts. */
  private final Map<KnownGpu, Quarantine> convicted = new HashMap<>();

  private final Map<String, Quarantine> convictedHosts = new HashMap<>();

  /**
   * Each GPU's latest quarantine by comparison, kept for as long as another one would double in
   * length.
   */
  private final Map<KnownGpu, Term> terms = new HashMap<>();

  /**
   * GPUs that other applications have quarantined by comparison, and that this application can do
   * without.
   */
  private final Set<KnownGpu> spared = new HashSet<>();

  Quarantines(Settings settings, Actions actions) {
    this.settings = settings;
    this.actions = actions;
    shared = new SharedRecords(settings.hostsArePods);
  }

  void imposeOnEvidence(KnownGpu gpu, Quarantine record) {
    convicted.put(gpu, record);
    if (gpu.isWholeHost()) {
      convictedHosts.put(gpu.host(), record);
    }
    announce(record, null);
  }

  /**
   * Each further quarantine of a GPU is twice as long. If no executor was lost, the first one is
   * short.
   */
  void imposeByComparison(
      KnownGpu gpu, Quarantine record, boolean tryingCostsAnExecutor, long now) {
    Term last = terms.get(gpu);
    long full = settings.quarantineTimeout;
    long doubled = last == null ? 0 : 2 * last.length;
    long length =
        tryingCostsAnExecutor
            ? Math.min(Math.max(full, doubled), MAX_TERM)
            : Math.min(Math.max(FIRST_BRIEF_TERM, doubled), full);
    terms.put(gpu, new Term(record, length, now));
    announce(record, length);
  }

  private void announce(Quarantine record, @Nullable Long term) {
    record.kind = settings.halts ? Quarantine.QUARANTINE : Quarantine.WOULD_QUARANTINE;
    actions.announce(record, term);
  }

  private @Nullable Quarantine evidenceAgainst(KnownGpu gpu) {
    return convictedHosts.getOrDefault(gpu.host(), convicted.get(gpu));
  }

  /** The record that keeps tasks off the GPU, this application's own or another's. */
  @Nullable Quarantine on(KnownGpu gpu) {
    Quarantine others = shared.on(gpu);
    Term term = terms.get(gpu);
    if (hasEvidenceAgainst(gpu)) {
      return evidenceAgainst(gpu);
    } else if (others != null && !others.onSuspicion) {
      return others;
    }
    return term != null && term.inForce ? term.record : spared.contains(gpu) ? others : null;
  }

  boolean holds(KnownGpu gpu) {
    return on(gpu) != null;
  }

  /** Whether this application has its own evidence against the GPU. */
  boolean hasEvidenceAgainst(KnownGpu gpu) {
    return evidenceAgainst(gpu) != null;
  }

  boolean holdsBriefly(KnownGpu gpu) {
    Term term = terms.get(gpu);
    return term != null && term.length < settings.quarantineTimeout && term.record.equals(on(gpu));
  }

  /**
   * Whether another application has quarantined the GPU by comparison while this one still uses it.
   */
  boolean isInQuestion(KnownGpu gpu) {
    return shared.on(gpu) != null && !holds(gpu);
  }

  void spare(KnownGpu gpu) {
    spared.add(gpu);
  }

  /** Ends the quarantines by comparison of these GPUs, and describes them. */
  List<String> giveBack(Set<KnownGpu> inUse) {
    List<KnownGpu> back =
        inUse.stream()
            .filter(gpu -> holds(gpu) && Objects.requireNonNull(on(gpu)).onSuspicion)
            .collect(toList());
    List<String> described = back.stream().map(this::describe).collect(toList());
    back.stream().map(terms::get).filter(Objects::nonNull).forEach(term -> term.inForce = false);
    shared.overrule(
        record ->
            record.onSuspicion
                && back.stream().anyMatch(gpu -> record.covers(gpu.host(), gpu.identity())));
    return described;
  }

  /** Takes an operator's releases. A later quarantine of a released GPU does not double. */
  void release(Set<String> ids) {
    convicted.values().removeIf(record -> ids.contains(record.id));
    convictedHosts.values().removeIf(record -> ids.contains(record.id));
    terms.values().removeIf(term -> ids.contains(term.record.id));
  }

  void expire(long now) {
    terms.values().forEach(term -> term.inForce &= now < term.until);
    terms.values().removeIf(term -> now - term.until >= RELAPSE_MILLIS);
    spared.removeIf(gpu -> shared.on(gpu) == null);
  }

  boolean remembers(KnownGpu gpu) {
    return terms.containsKey(gpu) || convicted.containsKey(gpu);
  }

  /** The GPU or its whole host, and why it is quarantined. */
  String describe(KnownGpu gpu) {
    Quarantine record = Objects.requireNonNull(on(gpu));
    String whose =
        record.equals(shared.on(gpu))
            ? "it was quarantined by " + record.author() + " until " + record.endInWords() + ". "
            : "";
    return Text.line(record.label() + " on " + gpu.host() + ": " + whose + record.reason, 768);
  }
}
