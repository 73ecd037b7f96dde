package io.gpuguard.incident;

import java.time.Instant;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;

/**
 * What the records of many applications add up to. It needs no lock and trusts no order: a record
 * is never changed, and a release names the records that it ends.
 */
public final class Ledger {
  public static final int SUSPICIONS_TO_QUARANTINE = 3;

  private final Map<String, Quarantine> records = new LinkedHashMap<>();
  private final Set<String> ended = new HashSet<>();

  public Ledger(Collection<Quarantine> all) {
    for (Quarantine record : all) {
      records.putIfAbsent(record.id, record);
      if (record.kind.equals(Quarantine.RELEASE) && record.ends != null) {
        ended.addAll(record.ends);
      }
    }
  }

  public boolean has(String id) {
    return records.containsKey(id);
  }

  public boolean wasReleased(Quarantine record) {
    return ended.contains(record.id);
  }

  /** Oldest first. */
  public List<Quarantine> of(String kind) {
    return records.values().stream()
        .filter(record -> record.kind.equals(kind))
        .sorted(Comparator.comparing(Quarantine::from).thenComparing(record -> record.id))
        .collect(Collectors.toList());
  }

  /** The quarantines that have neither run out nor been released. */
  public List<Quarantine> inForce(Instant now) {
    List<Quarantine> all = of(Quarantine.QUARANTINE);
    all.addAll(fromSuspicions());
    all.removeIf(record -> wasReleased(record) || !record.end().isAfter(now));
    return all;
  }

  /** Nobody writes these: each reader comes to the same ones, so no two can race to. */
  public List<Quarantine> fromSuspicions() {
    Map<String, List<Quarantine>> byGpu = new LinkedHashMap<>();
    Map<String, Quarantine> latest = new LinkedHashMap<>();
    for (Quarantine suspicion : of(Quarantine.SUSPICION)) {
      if (!wasReleased(suspicion)) {
        List<Quarantine> open = byGpu.computeIfAbsent(suspicion.subject(), k -> new ArrayList<>());
        open.removeIf(earlier -> earlier.end().isBefore(suspicion.from()));
        open.add(suspicion);
        if (open.size() >= SUSPICIONS_TO_QUARANTINE) {
          latest.put(suspicion.subject(), addedUp(open));
        }
      }
    }
    return new ArrayList<>(latest.values());
  }

  private static Quarantine addedUp(List<Quarantine> suspicions) {
    Quarantine last = suspicions.get(suspicions.size() - 1);
    Quarantine quarantine = last.as(Quarantine.QUARANTINE, last.id + "-added-up", last.end());
    quarantine.applicationId = "";
    quarantine.onSuspicion = true;
    quarantine.reason =
        suspicions.size()
            + " incidents whose work then succeeded on other GPUs, in "
            + suspicions.stream()
                .map(suspicion -> suspicion.applicationId)
                .distinct()
                .limit(SUSPICIONS_TO_QUARANTINE)
                .collect(Collectors.joining(", "))
            + ".";
    return quarantine;
  }
}
