package io.gpuguard.cli;

import io.gpuguard.record.Blame;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Ledger;
import io.gpuguard.record.Quarantine;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Stream;

/**
 * Finds the release that followed an incident. What came before a release says nothing of the GPU
 * after it.
 */
final class Repairs {
  /** Oldest first, under each GPU and each whole host that they are about. */
  private final Map<String, List<Quarantine>> releases = new HashMap<>();

  Repairs(Ledger ledger) {
    Map<String, String> subjects = new HashMap<>();
    ledger.of(Quarantine.QUARANTINE).forEach(record -> subjects.put(record.id, record.subject()));
    for (Quarantine release : ledger.of(Quarantine.RELEASE)) {
      // With earlier versions of the command, releasing a host also ended the quarantines of its
      // GPUs.
      Stream<String> ended =
          release.ends == null ? Stream.empty() : release.ends.stream().map(subjects::get);
      Stream.concat(Stream.of(release.subject()), ended)
          .filter(Objects::nonNull)
          .distinct()
          .forEach(
              subject -> releases.computeIfAbsent(subject, key -> new ArrayList<>()).add(release));
    }
  }

  /** Releasing a host clears only what was blamed on the host, and no GPU of it. */
  Optional<Quarantine> releaseAfter(IncidentRow incident) {
    return Stream.of(
            incident.gpuKey,
            incident.blame == Blame.Target.HOST ? Gpu.key(incident.host, null) : "")
        .flatMap(subject -> releases.getOrDefault(subject, Collections.emptyList()).stream())
        .filter(release -> release.from().isAfter(incident.time))
        .findFirst();
  }

  String gpuBetweenRepairs(IncidentRow incident) {
    return incident.gpuKey + " " + releaseAfter(incident).map(release -> release.id).orElse("");
  }
}
