package io.gpuguard.driver.policy;

import static java.util.stream.Collectors.toList;

import io.gpuguard.config.Settings;
import io.gpuguard.driver.policy.KnownGpus.KnownGpu;
import io.gpuguard.driver.policy.Setback.Try;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Roots;
import io.gpuguard.incident.Summary;
import io.gpuguard.incident.Text;
import io.gpuguard.protocol.Suspect;
import java.util.List;
import java.util.Objects;
import java.util.function.Predicate;

/** Is it the partition? */
final class Breaker {
  private static final int STRIKES_TO_SUSPECT = 2;
  private static final long WINDOW_MARGIN_MILLIS = 2000;

  private Breaker() {}

  static List<Try> strikes(Outcomes table, Partition partition) {
    return table.triesOf(partition).stream().filter(one -> one.strikes).collect(toList());
  }

  /**
   * With the faults of its Python workers. Those make no suspect, because a worker's context is its
   * own.
   */
  static List<Try> faults(Outcomes table, Partition partition) {
    return table.triesOf(partition).stream()
        .filter(one -> one.strikes || (one.endedAWorker && !one.setback.isExplained))
        .collect(toList());
  }

  /** A fault of its own would come within its window, even on a cold executor. */
  static Suspect suspect(List<Try> strikes) {
    long longest =
        strikes.stream()
            .mapToLong(one -> one.task.ranMillis == null ? 0 : one.task.ranMillis)
            .max()
            .orElse(0);
    return strikes.size() < STRIKES_TO_SUSPECT
        ? Suspect.NONE
        : new Suspect(strikes.size(), 2 * longest + WINDOW_MARGIN_MILLIS);
  }

  /** Takes the strikes of a partition that has just had one, and whether it could leave a GPU. */
  static boolean convicts(List<Try> strikes, Settings settings, Predicate<KnownGpu> canLeave) {
    if (strikes.size() < settings.maxIncidentsPerPartition) {
      return false;
    }
    Try last = strikes.get(strikes.size() - 1);
    if (!settings.isolates) {
      return last.alone || last.task.reporter;
    }
    // Faulting alone on one GPU proves nothing while that GPU may be the cause.
    KnownGpu gpu = last.setback.gpu;
    return last.alone
        && (gpu == null
            || !canLeave.test(gpu)
            || strikes.stream().anyMatch(one -> one.alone && !gpu.equals(one.setback.gpu)));
  }

  static String explain(Partition culprit, List<Try> strikes, Settings settings, Incident last) {
    Roots roots = new Roots();
    strikes.forEach(one -> roots.add(Objects.requireNonNull(one.fault)));
    return "spark-gpu-guard stopped "
        + culprit
        + (last.faultedAlone()
            ? (strikes.size() == 1
                ? ", which faulted alone."
                : ", which faulted alone. That partition keeps killing the GPU context, so running the job again will not help.")
            : ". The culprit is unproven: it reported the fault, and no suspect is run alone.")
        + " It was running in "
        + Text.count(strikes.size(), "GPU incident")
        + ", and spark.gpuGuard.maxIncidentsPerPartition is "
        + settings.maxIncidentsPerPartition
        + "."
        + roots
        + "\nThe last incident: "
        + Summary.of(last);
  }
}
