package io.gpuguard.report.advice;

import io.gpuguard.report.read.Sighting;
import java.util.Collection;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Collectors;

/** Whose faults speak against a GPU. If all did, a few bad jobs would convict every GPU. */
final class Witnesses {
  private static final int ENOUGH = 3;

  /** As often as the breaker lets a partition fault, by default: it never did succeed. */
  private static final int PERSISTENT = 4;

  private final Function<Sighting, String> programs;
  private final Function<Sighting, String> owners;

  /** Of jobs that have three quarters of their faults on this one GPU. */
  private final Set<Sighting> concentrated = new HashSet<>();

  /** Of jobs that always got past their faults, and had them on two GPUs at most. */
  private final Set<Sighting> passing = new HashSet<>();

  /** Of partitions that faulted again and again in one run. */
  private final Set<Sighting> persistent = new HashSet<>();

  Witnesses(
      List<Sighting> all,
      Function<Sighting, String> jobs,
      Function<Sighting, String> programs,
      Function<Sighting, String> owners) {
    this.programs = programs;
    this.owners = owners;
    for (List<Sighting> ofJob : Tally.grouped(all, jobs)) {
      for (List<Sighting> same : Tally.grouped(ofJob, i -> i.applicationId + " " + i.partition)) {
        if (same.size() >= PERSISTENT) {
          persistent.addAll(same);
        }
      }
      Collection<List<Sighting>> byGpu = Tally.grouped(ofJob, i -> i.gpuKey);
      byGpu.stream().filter(on -> 4 * on.size() >= 3 * ofJob.size()).forEach(concentrated::addAll);
      if (byGpu.size() <= 2 && ofJob.stream().noneMatch(persistent::contains)) {
        passing.addAll(ofJob);
      }
    }
  }

  /** Takes the incidents on one GPU. */
  boolean convict(List<Sighting> on) {
    return manyPrograms(on) || manyRuns(on);
  }

  /** One user's programs that never succeed may well share one bug. */
  private boolean manyPrograms(List<Sighting> on) {
    List<Sighting> heard = Tally.only(on, i -> concentrated.contains(i) || passing.contains(i));
    return Tally.distinct(heard, programs) >= ENOUGH
        && (!persistent.containsAll(heard) || Tally.distinct(heard, owners) > 1);
  }

  /** Under action=log nothing is retried, so one partition that always faults looks the same. */
  private boolean manyRuns(List<Sighting> on) {
    Set<String> stuck =
        on.stream()
            .filter(persistent::contains)
            .map(i -> i.applicationId)
            .collect(Collectors.toSet());
    List<Sighting> heard =
        Tally.only(on, i -> concentrated.contains(i) && !stuck.contains(i.applicationId));
    return Tally.distinct(heard, i -> i.applicationId) >= ENOUGH
        && (heard.stream().anyMatch(i -> !i.trial) || Tally.distinct(heard, i -> i.partition) > 1);
  }
}
