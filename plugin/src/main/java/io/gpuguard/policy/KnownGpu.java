package io.gpuguard.policy;

import io.gpuguard.record.Gpu;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.Text;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * One GPU, and whether it is quarantined. Executors come and go on it. A quarantine on evidence
 * from the device, or by an operator, lasts until it is released. A quarantine by comparison
 * expires, and ends early for a job that has no other GPU.
 */
final class KnownGpu {
  private static final long RELAPSE_MILLIS = TimeUnit.DAYS.toMillis(1);
  private static final long LONGEST_DOUBLED_TERM = TimeUnit.DAYS.toMillis(365);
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

  private final KnownGpus all;
  String host;
  Gpu identity;
  long lastSeen;
  final EccHistory ecc = new EccHistory();

  /** The quarantine on this application's own evidence. */
  @Nullable Quarantine evidence;

  /** The latest quarantine by comparison, kept for as long as another would double in length. */
  private @Nullable Term term;

  /** Another application has quarantined it by comparison, and this one can do without it. */
  boolean obeysOthersComparison;

  KnownGpu(KnownGpus all, String host, Gpu identity) {
    this.all = all;
    this.host = host;
    this.identity = identity;
  }

  /** Whether this stands for all the GPUs of its host. */
  boolean isWholeHost() {
    return identity.uuid == null && identity.address == null;
  }

  /** Makes a record about this GPU, with no id or times yet. */
  Quarantine record(String reason) {
    return Quarantine.of(Quarantine.QUARANTINE, host, isWholeHost() ? null : identity, reason);
  }

  /**
   * Begins a quarantine by comparison, and returns its length. Each further one is twice as long.
   * If no executor was lost, the first one is short.
   */
  long beginTerm(Quarantine record, boolean lostAnExecutor, long timeout, long now) {
    long doubled = term == null ? 0 : 2 * term.length;
    long length =
        lostAnExecutor
            ? Math.min(Math.max(timeout, doubled), LONGEST_DOUBLED_TERM)
            : Math.min(Math.max(FIRST_BRIEF_TERM, doubled), timeout);
    term = new Term(record, length, now);
    return length;
  }

  /** The record that keeps tasks off the GPU, this application's own or another's. */
  @Nullable Quarantine quarantine() {
    Quarantine others = all.shared.on(this);
    if (isConvicted()) {
      return all.evidenceAgainst(this);
    } else if (others != null && !others.onSuspicion) {
      return others;
    }
    return term != null && term.inForce ? term.record : obeysOthersComparison ? others : null;
  }

  boolean isQuarantined() {
    return quarantine() != null;
  }

  /** Whether this application has its own evidence against the GPU or its whole host. */
  boolean isConvicted() {
    return all.evidenceAgainst(this) != null;
  }

  boolean isQuarantinedByComparison() {
    Quarantine record = quarantine();
    return record != null && record.onSuspicion;
  }

  boolean isQuarantinedForLessThan(long millis) {
    return term != null && term.length < millis && term.record.equals(quarantine());
  }

  /**
   * Whether another application has quarantined the GPU by comparison while this one still uses it.
   */
  boolean isInQuestion() {
    return all.shared.on(this) != null && !isQuarantined();
  }

  /** Whether it has a quarantine of this application's that is in force or may still double. */
  boolean mustBeRemembered() {
    return term != null || evidence != null;
  }

  /** Ends this application's own quarantine by comparison early. */
  void endTerm() {
    if (term != null) {
      term.inForce = false;
    }
  }

  /** Takes an operator's releases. A later quarantine of a released GPU does not double. */
  void release(Set<String> ids) {
    if (evidence != null && ids.contains(evidence.id)) {
      evidence = null;
    }
    if (term != null && ids.contains(term.record.id)) {
      term = null;
    }
  }

  void expire(long now) {
    if (term != null) {
      term.inForce &= now < term.until;
      term = now - term.until < RELAPSE_MILLIS ? term : null;
    }
    obeysOthersComparison = obeysOthersComparison && all.shared.on(this) != null;
  }

  /** The GPU or its whole host, and why it is quarantined. */
  String describeQuarantine() {
    Quarantine record = Objects.requireNonNull(quarantine());
    String whose =
        record.equals(all.shared.on(this))
            ? "it was quarantined by " + record.author() + " until " + record.endInWords() + ". "
            : "";
    return Text.line(record.label() + " on " + host + ": " + whose + record.reason, 768);
  }

  @Override
  public String toString() {
    return (isWholeHost() ? "every GPU" : Gpu.label(identity)) + " on " + host;
  }
}
