package io.gpuguard.incident;

import static java.util.stream.Collectors.toSet;

import java.time.Instant;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * What the records of many applications add up to. It needs no lock and trusts no order: a record
 * is never changed, and a release names the records that it ends.
 */
public final class Ledger {
  private static final int APPLICATIONS_NAMED = 3;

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
    List<Quarantine> all = of(Quarantine.SUSPICION);
    all.removeIf(this::wasReleased);
    for (Quarantine suspicion : all) {
      List<Quarantine> open = byGpu.computeIfAbsent(suspicion.subject(), k -> new ArrayList<>());
      open.removeIf(earlier -> earlier.end().isBefore(suspicion.from()));
      open.add(suspicion);
      if (open.size() >= Comparison.FEWEST && standOut(open, all)) {
        latest.put(suspicion.subject(), addedUp(open));
      }
    }
    return new ArrayList<>(latest.values());
  }

  /**
   * Beside the other GPUs of the same applications, whose work is alike, and of the whole fleet.
   */
  private static boolean standOut(List<Quarantine> here, List<Quarantine> all) {
    String subject = here.get(0).subject();
    Instant from = here.get(0).from();
    Set<String> applications = here.stream().map(record -> record.applicationId).collect(toSet());
    List<Quarantine> others = new ArrayList<>(all);
    others.removeIf(other -> other.subject().equals(subject) || other.end().isBefore(from));
    List<Quarantine> alike = new ArrayList<>(others);
    alike.removeIf(other -> !applications.contains(other.applicationId));
    return Stream.of(alike, others)
        .allMatch(
            rest ->
                Comparison.standsOut(
                    here.size(),
                    sum(here, record -> record.tries),
                    rest.size(),
                    // The two may count the same tasks.
                    Math.max(
                        sum(here, record -> record.succeededElsewhere),
                        sum(rest, record -> record.tries) - rest.size())));
  }

  private static long sum(List<Quarantine> records, Function<Quarantine, @Nullable Long> count) {
    return records.stream()
        .map(count)
        .mapToLong(
            n -> n == null ? Comparison.UNKNOWN_TRIES : Math.max(1, Math.min(n, Integer.MAX_VALUE)))
        .sum();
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
                .limit(APPLICATIONS_NAMED)
                .collect(Collectors.joining(", "))
            + ".";
    return quarantine;
  }
}
