package io.gpuguard.driver.policy;

import static java.util.stream.Collectors.toList;

import io.gpuguard.config.Settings;
import io.gpuguard.driver.policy.KnownGpus.KnownGpu;
import io.gpuguard.incident.Quarantine;
import io.gpuguard.incident.Text;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** Which GPUs are quarantined, why, and for how long. */
final class Quarantines {
  private static final long RELAPSE_MILLIS = TimeUnit.DAYS.toMillis(1);
  private static final long MAX_TERM = TimeUnit.DAYS.toMillis(365);
  private static final long FIRST_BRIEF_TERM = TimeUnit.MINUTES.toMillis(1);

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

  /** Each GPU's latest, for as long as another would be a relapse. */
  private final Map<KnownGpu, Term> terms = new HashMap<>();

  private final Map<String, Term> wholeHosts = new HashMap<>();

  /** GPUs that others have found out by comparison, and that this application can spare. */
  private final Set<KnownGpu> spared = new HashSet<>();

  Quarantines(Settings settings, Actions actions) {
    this.settings = settings;
    this.actions = actions;
    shared = new SharedRecords(settings.hostsArePods);
  }

  /** Under action=log, says once a term what it would have done. */
  void impose(KnownGpu gpu, Quarantine record, boolean tryingCostsAnExecutor, long now) {
    Term last = terms.get(gpu);
    long full = settings.quarantineTimeout;
    // Evidence that bears a comparison out is no relapse.
    long again = last == null ? 0 : last.inForce ? last.length : 2 * last.length;
    long length =
        tryingCostsAnExecutor
            ? Math.min(Math.max(full, again), MAX_TERM)
            : Math.min(Math.max(FIRST_BRIEF_TERM, again), full);
    Term term = new Term(record, length, now);
    terms.put(gpu, term);
    if (gpu.isWholeHost()) {
      wholeHosts.put(gpu.host(), term);
    }
    record.kind = settings.halts ? Quarantine.QUARANTINE : Quarantine.WOULD_QUARANTINE;
    actions.announce(record, length);
  }

  private @Nullable Term termOf(KnownGpu gpu) {
    Term host = wholeHosts.get(gpu.host());
    Term term = host != null && host.inForce ? host : terms.get(gpu);
    return term != null && term.inForce ? term : null;
  }

  /** The record that keeps tasks off it, this application's own or another's. */
  @Nullable Quarantine on(KnownGpu gpu) {
    Term own = termOf(gpu);
    Quarantine others = shared.on(gpu);
    if (others != null && !others.onSuspicion && !isConvicted(gpu)) {
      return others;
    }
    return own != null ? own.record : spared.contains(gpu) ? others : null;
  }

  boolean holds(KnownGpu gpu) {
    return on(gpu) != null;
  }

  /** On this application's own evidence. */
  boolean isConvicted(KnownGpu gpu) {
    Term term = termOf(gpu);
    return term != null && !term.record.onSuspicion;
  }

  boolean holdsBriefly(KnownGpu gpu) {
    Term term = termOf(gpu);
    return term != null && term.length < settings.quarantineTimeout && term.record.equals(on(gpu));
  }

  /** Others have found it out by comparison, and it is still in use here. */
  boolean isInQuestion(KnownGpu gpu) {
    return shared.on(gpu) != null && !holds(gpu);
  }

  void spare(KnownGpu gpu) {
    spared.add(gpu);
  }

  /** Takes back into use those held by comparison, or else on others' word, and returns them. */
  List<String> giveWay(Set<KnownGpu> inUse) {
    List<KnownGpu> held =
        inUse.stream().filter(gpu -> holds(gpu) && !isConvicted(gpu)).collect(toList());
    Predicate<KnownGpu> compared = gpu -> Objects.requireNonNull(on(gpu)).onSuspicion;
    List<KnownGpu> back =
        held.stream().anyMatch(compared) ? held.stream().filter(compared).collect(toList()) : held;
    List<String> described = back.stream().map(this::describe).collect(toList());
    back.stream().map(terms::get).filter(Objects::nonNull).forEach(term -> term.inForce = false);
    shared.overrule(
        record -> back.stream().anyMatch(gpu -> record.covers(gpu.host(), gpu.identity())));
    return described;
  }

  /** After a repair, another quarantine is no relapse. */
  void pardon(Quarantine record) {
    terms.values().removeIf(term -> term.record.subject().equals(record.subject()));
    wholeHosts.values().removeIf(term -> term.record.subject().equals(record.subject()));
  }

  void expire(long now) {
    terms.values().forEach(term -> term.inForce &= now < term.until);
    terms.values().removeIf(term -> now - term.until >= RELAPSE_MILLIS);
    wholeHosts.values().removeIf(term -> !term.inForce);
    spared.removeIf(gpu -> shared.on(gpu) == null);
  }

  boolean remembers(KnownGpu gpu) {
    return terms.containsKey(gpu);
  }

  /** The GPU or its whole host, and why it is held. */
  String describe(KnownGpu gpu) {
    Quarantine record = Objects.requireNonNull(on(gpu));
    Term own = termOf(gpu);
    String whose =
        own != null && own.record.equals(record)
            ? ""
            : "it was quarantined by " + record.author() + " until " + record.until + ". ";
    return Text.line(record.label() + " on " + gpu.host() + ": " + whose + record.reason, 768);
  }
}
