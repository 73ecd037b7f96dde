package io.gpuguard.policy;

import static java.util.stream.Collectors.toList;

import io.gpuguard.config.Settings;
import io.gpuguard.policy.GpuFailure.Attempt;
import io.gpuguard.protocol.Suspect;
import io.gpuguard.record.Incident;
import io.gpuguard.record.JobError;
import io.gpuguard.record.Text;
import java.util.List;
import java.util.Objects;
import java.util.function.Predicate;

/**
 * Decides when a partition runs alone, and when it has faulted often enough for its job to be
 * failed. A partition gets a strike for each incident that ends one of its attempts, and is a
 * suspect while it must run alone.
 */
final class Breaker {

  /**
   * Added to twice the longest run, for a replacement executor that has yet to load its classes.
   */
  private static final long WINDOW_MARGIN_MILLIS = 2000;

  private Breaker() {}

  /**
   * Returns the partition's strikes and the faults of its Python workers. A worker's fault does not
   * make a partition a suspect, because no other task shares a worker's context.
   */
  static List<Attempt> faults(Outcomes table, Partition partition) {
    return table.attemptsOf(partition).stream()
        .filter(one -> one.strikes || (one.endedAWorker && !one.failure.isExplained))
        .collect(toList());
  }

  /** A suspect runs alone for long enough to meet its own fault again, if it has one. */
  static Suspect suspect(List<Attempt> strikes) {
    long longest =
        strikes.stream()
            .mapToLong(one -> one.task.ranMillis == null ? 0 : one.task.ranMillis)
            .max()
            .orElse(0);
    return strikes.size() < Settings.STRIKES_TO_SUSPECT
        ? Suspect.NONE
        : new Suspect(strikes.size(), 2 * longest + WINDOW_MARGIN_MILLIS);
  }

  /**
   * Returns whether the partition's job must be failed. Call when the partition has just had a
   * strike. {@code canLeave} says whether it could run anywhere but on a given GPU.
   */
  static boolean convicts(List<Attempt> strikes, Settings settings, Predicate<KnownGpu> canLeave) {
    if (strikes.size() < settings.maxIncidentsPerPartition) {
      return false;
    }
    Attempt last = strikes.get(strikes.size() - 1);
    if (!settings.isolates) {
      return last.alone || last.task.reporter;
    }
    // Faulting alone on one GPU proves nothing while that GPU may be the cause.
    KnownGpu gpu = last.failure.gpu;
    return last.alone
        && (gpu == null
            || !canLeave.test(gpu)
            || strikes.stream().anyMatch(one -> one.alone && !gpu.equals(one.failure.gpu)));
  }

  static String explain(List<Attempt> strikes, Settings settings, Incident last, boolean isARank) {
    Attempt latest = strikes.get(strikes.size() - 1);
    String why;
    if (isARank) {
      why = ". Rank " + latest.partition.index + " reported the fault in ";
    } else if (!last.faultedAlone()) {
      why =
          ". The culprit is unproven: it reported the fault, and no suspect is run alone. It was running in ";
    } else if (strikes.size() == 1) {
      why = ", which faulted alone. It was running in ";
    } else {
      why =
          ", which faulted alone. That partition keeps killing the GPU context, so running the job again unchanged will not help. It was running in ";
    }
    return JobError.of(
        "spark-gpu-guard stopped stage "
            + latest.task.stage
            + ", partition "
            + latest.task.partition
            + why
            + Text.count(strikes.size(), "GPU incident")
            + ", and spark.gpuGuard.maxIncidentsPerPartition is "
            + settings.maxIncidentsPerPartition
            + ".",
        strikes.stream().map(one -> Objects.requireNonNull(one.fault)).collect(toList()),
        last,
        latest.task);
  }
}
