package io.gpuguard.record;

import java.time.Instant;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;

/**
 * A set of quarantines and releases. Their order doesn't matter: a record is never changed, and a
 * release names the records that it ends.
 */
public final class Ledger {
  /** Oldest first. */
  final List<Quarantine> records;

  private final Set<String> released = new HashSet<>();

  public Ledger(Collection<Quarantine> all) {
    records = new ArrayList<>(all);
    records.sort(Comparator.comparing((Quarantine record) -> record.time).thenComparing(r -> r.id));
    for (Quarantine release : of(Quarantine.RELEASE)) {
      released.addAll(release.ends == null ? Collections.emptyList() : release.ends);
    }
  }

  public Set<String> releasedIds() {
    return released;
  }

  public boolean wasReleased(Quarantine record) {
    return released.contains(record.id);
  }

  /** Oldest first. */
  public List<Quarantine> of(String kind) {
    return records.stream().filter(record -> record.kind.equals(kind)).collect(Collectors.toList());
  }

  /** Whether it is a quarantine that has neither run out nor been released. */
  public boolean isInForce(Quarantine record, Instant now) {
    return record.kind.equals(Quarantine.QUARANTINE)
        && !wasReleased(record)
        && record.end().isAfter(now);
  }

  /** Oldest first. */
  public List<Quarantine> inForce(Instant now) {
    return records.stream().filter(record -> isInForce(record, now)).collect(Collectors.toList());
  }
}
