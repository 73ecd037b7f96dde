package io.gpuguard.report.advice;

import io.gpuguard.incident.Comparison;
import io.gpuguard.report.read.Sighting;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Function;

/** The faults that may be a GPU's: those whose work got past them. */
final class Passing {
  /** As often as the breaker lets a partition fault, by default: it never did succeed. */
  private static final int PERSISTENT = 4;

  private final Set<Sighting> passed = new HashSet<>();
  private final long faults;
  private final long gpus;

  Passing(List<Sighting> all, Function<Sighting, String> jobs) {
    Tally.grouped(all, i -> i.applicationId + " " + i.partition).stream()
        .filter(same -> same.size() < PERSISTENT)
        .forEach(passed::addAll);
    // Under action=log nothing is retried, so one partition that always faults counts once.
    Tally.grouped(Tally.only(all, i -> i.trial), i -> jobs.apply(i) + " " + i.partition)
        .forEach(same -> same.stream().skip(1).forEach(passed::remove));
    faults = Tally.distinct(new ArrayList<>(passed), i -> i.faultId);
    gpus = Tally.distinct(all, i -> i.gpuKey);
  }

  /** Incidents don't say how much work each GPU did, so those that they name get equal shares. */
  boolean standOut(List<Sighting> onOneGpu) {
    long here = Tally.distinct(Tally.only(onOneGpu, passed::contains), i -> i.faultId);
    long tries = Comparison.UNKNOWN_TRIES * faults;
    return Comparison.standsOutInTheEnd(here, tries, faults - here, tries * Math.max(1, gpus - 1));
  }
}
