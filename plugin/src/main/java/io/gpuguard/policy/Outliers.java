package io.gpuguard.policy;

import static java.util.stream.Collectors.toList;

import io.gpuguard.policy.Outcomes.Counts;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.function.Predicate;

/**
 * Finds a GPU on which work fails far more often than on the others, and then succeeds elsewhere.
 */
final class Outliers {
  /** Bounds the work of one comparison. A bad GPU stands out long before its hundredth failure. */
  private static final int MAX_CONSIDERED = 100;

  private Outliers() {}

  /**
   * Returns the GPU's latest failures whose work has since succeeded, or none if they don't stand
   * out.
   */
  static List<GpuFailure> proof(Outcomes table, KnownGpu gpu) {
    return standingOut(table, gpu, GpuFailure::hasPassed);
  }

  /**
   * Whether the executors that this GPU has lost would make it stand out, if their work were to
   * succeed elsewhere.
   */
  static boolean awaitsProof(Outcomes table, KnownGpu gpu) {
    return standingOut(table, gpu, row -> row.lostAnExecutor).stream()
        .anyMatch(row -> !row.hasPassed());
  }

  /** A GPU can go bad at any time, so each period that ends now is tested. */
  private static List<GpuFailure> standingOut(
      Outcomes table, KnownGpu gpu, Predicate<GpuFailure> counts) {
    List<GpuFailure> stretch = new ArrayList<>();
    List<GpuFailure> kept = table.on(gpu);
    List<GpuFailure> rows = kept.subList(Math.max(0, kept.size() - MAX_CONSIDERED), kept.size());
    List<GpuFailure> outside = new ArrayList<>(rows);

    Set<Counts> alike = new HashSet<>();
    Counts all = table.application;
    int elsewhere = 0;
    for (int i = rows.size() - 1; i >= 0; i--) {
      GpuFailure row = rows.get(i);
      if (counts.test(row) && row.touchedTheGpu && !row.attempts.isEmpty()) {
        stretch.add(row);
        outside.remove(row);
        // The failure's work has succeeded on another GPU, or still may.
        elsewhere += row.hasPassedElsewhere() || !row.hasPassed() ? 1 : 0;
        // Of the stages that the failure hit, take the one with the least proof from other GPUs
        // that its code is sound.
        alike.add(
            Collections.min(
                row.tallies(), Comparator.comparingLong(tally -> tally.successes.beside(gpu))));
        long tries = stretch.size() + table.application.successes.on(gpu) - row.successesBefore;
        // The GPU's other recent failures count as the usual rate, so that a burst must be large
        // to stand out. Its old ones don't, or a GPU that has long been bad would hide behind them.
        long usual = all.failures.beside(gpu) + outside.size();
        if (elsewhere >= Comparison.FEWEST
            && Comparison.standsOut(stretch.size(), tries, usual, all.successes.beside(gpu))
            && standsOutInItsStages(stretch.size(), outside, tries, alike, gpu)
            && isMoreThanARun(table, stretch, tries, gpu)) {
          return stretch;
        }
      }
    }
    return new ArrayList<>();
  }

  /**
   * Compares on the same stages only, since a GPU may simply have been given the job that faults.
   */
  private static boolean standsOutInItsStages(
      int failed, List<GpuFailure> outside, long tries, Set<Counts> stages, KnownGpu gpu) {
    long besideTheStretch =
        outside.stream().flatMap(row -> row.tallies().stream()).filter(stages::contains).count();
    return Comparison.standsOut(
        failed,
        tries,
        stages.stream().mapToLong(tally -> tally.failures.beside(gpu)).sum() + besideTheStretch,
        stages.stream().mapToLong(tally -> tally.successes.beside(gpu)).sum());
  }

  /**
   * Compares with the runs of faults that other GPUs have recovered from, since new executors fault
   * more often.
   */
  private static boolean isMoreThanARun(
      Outcomes table, List<GpuFailure> stretch, long tries, KnownGpu gpu) {
    long slowest =
        stretch.stream()
            .limit(stretch.size() - 1)
            .mapToLong(row -> row.successesSinceLast)
            .max()
            .orElse(0);
    List<GpuFailure> over =
        table
            .all()
            .filter(
                row ->
                    !gpu.equals(row.gpu)
                        && table.application.successes.on(row.gpu) - row.successesBefore > tries)
            .collect(toList());
    return Comparison.isMoreThanARun(
        stretch.size(),
        over.stream().filter(row -> row.successesSinceLast <= slowest).count(),
        over.size());
  }

  static String explain(List<GpuFailure> proof) {
    return "Work failed there "
        + proof.size()
        + " times and then succeeded, far more often than on the other GPUs."
        + proof.stream()
            .map(row -> row.reason)
            .filter(Objects::nonNull)
            .findFirst()
            .map(reason -> " " + reason)
            .orElse("");
  }
}
