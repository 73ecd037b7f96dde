package io.gpuguard.cli;

import static io.gpuguard.cli.IncidentGroup.distinct;
import static io.gpuguard.cli.IncidentGroup.only;
import static io.gpuguard.record.Text.count;
import static java.util.stream.Collectors.toList;

import io.gpuguard.cli.Advice.Action;
import io.gpuguard.record.Blame;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Ledger;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.Text;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import org.apache.commons.lang3.StringUtils;

/**
 * Turns many incidents into advice. Each step explains some of them, and the next step sees only
 * the rest. Advice to take a GPU out of use needs evidence from the device, or a driver's
 * quarantine that is still in force. The report never compares GPUs itself, because incidents don't
 * say how much work each GPU did.
 */
final class Conclusions {
  /** A CUDA code that points at the host must be seen on this many GPUs before it is the job's. */
  private static final int MANY_GPUS = 3;

  /**
   * As often as the breaker lets a partition fault, by default. Such a partition never succeeded.
   */
  private static final int REPEATS = 4;

  /**
   * Faults gather on a GPU that has this share of all the faults of the jobs that faulted there.
   */
  private static final double CONCENTRATED = 0.8;

  /** Its fault is on purpose. */
  private static final String SMOKE_TEST = "spark-gpu-guard smoke test";

  private final Function<IncidentRow, String> owners;
  private final Repairs repairs;
  private final Ledger ledger;
  private final List<Quarantine> standing;
  private final List<IncidentRow> unexplained;
  private final List<Advice> advice = new ArrayList<>();

  /** For each job, the faults that neither the device nor another process explains. */
  private final Map<String, List<IncidentRow>> faultsOfJob;

  private Conclusions(
      List<IncidentRow> all, Function<IncidentRow, String> owners, Ledger ledger, Instant now) {
    unexplained = only(all, incident -> !incident.applicationName.equals(SMOKE_TEST));
    this.owners = owners;
    this.ledger = ledger;
    repairs = new Repairs(ledger);
    standing = ledger.inForce(now);
    // The first releases quarantined on three faults, with nothing to compare them with.
    standing.removeIf(
        record -> record.applicationId.isEmpty() || (record.onSuspicion && record.tries == null));
    faultsOfJob =
        only(unexplained, i -> !i.hasEvidence && !i.bystander && !i.isABadRow).stream()
            .collect(Collectors.groupingBy(this::job));
  }

  /** The incidents are oldest first. */
  static List<Advice> from(
      List<IncidentRow> incidents,
      Function<IncidentRow, String> owners,
      Ledger ledger,
      Instant now) {
    Conclusions steps = new Conclusions(incidents, owners, ledger, now);
    steps.badRows();
    steps.gpusWithEvidenceOrAQuarantine();
    steps.gpusWhereFaultsGather();
    steps.jobsThatFaultOnSeveralGpus();
    steps.theRestAsTheirIncidentsSay();

    return steps.advice;
  }

  /** Bad rows are explained first, so that they count against no GPU. */
  private void badRows() {
    for (List<IncidentRow> of :
        IncidentGroup.grouped(only(unexplained, i -> i.isABadRow), this::job)) {
      advice.add(
          aboutAJob(
              Action.INVESTIGATE,
              "map_batches set aside " + count(of.size(), "bad row") + " that faulted or crashed.",
              last(of).advice,
              of));
    }
    unexplained.removeIf(i -> i.isABadRow);
  }

  private void gpusWithEvidenceOrAQuarantine() {
    explain(
        repairs::gpuBetweenRepairs,
        on -> on.stream().anyMatch(i -> i.hasEvidence),
        on -> byItsIncident(last(only(on, i -> i.hasEvidence)), on));
    explain(
        repairs::gpuBetweenRepairs,
        on -> !on.isEmpty() && standingOn(last(on)).isPresent(),
        on -> {
          Quarantine record =
              standingOn(last(only(on, i -> !i.bystander))).orElseThrow(IllegalStateException::new);
          boolean host =
              record.takesWholeHost() || on.stream().allMatch(i -> i.blame == Blame.Target.HOST);
          if (!host
              && record.onSuspicion
              && distinct(on, i -> JobNames.inAnyRun(i.applicationName) + owners.apply(i)) == 1) {
            return aboutAGpu(
                Action.INVESTIGATE,
                quarantinedBecause(record) + " Only one job has faulted there.",
                "Try another job on that card first: this one may work only on device 0. Reset or replace the card if that one faults too.",
                on);
          }
          return aboutAGpu(
              host ? Action.FIX_HOST : Action.CORDON_GPU,
              quarantinedBecause(record),
              host ? last(on).advice : "Replace the card if a reset doesn't cure it.",
              on);
        });
    // NVML can show that a GPU is bad before any task has faulted on it.
    Set<String> advised = new HashSet<>();
    for (Advice one : advice) {
      if (one.action != Action.NONE && one.host != null) {
        advised.add(Gpu.key(one.host, one.action == Action.FIX_HOST ? null : one.gpu));
      }
    }
    for (Quarantine record : standing) {
      if (!record.onSuspicion && advised.add(record.subject())) {
        advice.add(Advice.onQuarantine(record, quarantinedBecause(record)));
      }
    }
  }

  private static String quarantinedBecause(Quarantine record) {
    return record.applicationId
        + " has quarantined it"
        + (record.onSuspicion ? " by comparison. " : ". ")
        + record.reason;
  }

  private Optional<Quarantine> standingOn(IncidentRow incident) {
    return standing.stream()
        .filter(record -> incident.gpu != null && record.covers(incident.host, incident.gpu))
        .findFirst();
  }

  private void gpusWhereFaultsGather() {
    Set<String> comparedOnce = new HashSet<>();
    ledger.of(Quarantine.QUARANTINE).stream()
        .filter(record -> record.onSuspicion && record.tries != null)
        .forEach(record -> comparedOnce.add(record.applicationId + record.subject()));
    explain(
        repairs::gpuBetweenRepairs,
        on ->
            gathers(on)
                || on.stream().anyMatch(i -> comparedOnce.contains(i.applicationId + i.gpuKey)),
        on ->
            aboutAGpu(
                Action.INVESTIGATE,
                count(distinct(on, i -> i.faultId), "fault")
                    + " in "
                    + count(distinct(on, i -> i.applicationId), "application")
                    + " of "
                    + count(distinct(on, this::job), "job")
                    + " fell on this GPU, and "
                    + distinct(
                        only(faultsOfTheSameJobs(on), i -> !i.gpuKey.equals(last(on).gpuKey)),
                        i -> i.faultId)
                    + " on others. There is no evidence against the card, which may simply get more of that work.",
                "Read the host's kernel log for Xids, and run NVIDIA's diagnostics on it.",
                on));
  }

  private boolean gathers(List<IncidentRow> on) {
    List<IncidentRow> passed = new ArrayList<>();
    IncidentGroup.grouped(on, i -> i.applicationId + " " + i.partition).stream()
        .filter(same -> same.size() < REPEATS)
        .forEach(passed::addAll);
    // In a trial, a partition that always faults does so once in each run.
    return distinct(passed, i -> i.trial ? job(i) + " " + i.partition : i.faultId) >= REPEATS
        && distinct(passed, i -> i.applicationId) > 1
        && on.size() >= CONCENTRATED * faultsOfTheSameJobs(on).size();
  }

  private List<IncidentRow> faultsOfTheSameJobs(List<IncidentRow> some) {
    return some.stream()
        .map(this::job)
        .distinct()
        .flatMap(job -> faultsOfJob.getOrDefault(job, Collections.emptyList()).stream())
        .collect(toList());
  }

  /**
   * A job's faults on a bad card count too, once it has also faulted twice on cards with nothing
   * against them.
   */
  private void jobsThatFaultOnSeveralGpus() {
    explain(
        this::job,
        of -> {
          List<IncidentRow> all = faultsOfTheSameJobs(of);
          return distinct(of, i -> i.faultId) > 1
              && (distinct(of, i -> i.gpuKey) >= MANY_GPUS
                  || (of.stream().anyMatch(i -> i.blame != Blame.Target.HOST)
                      && distinct(only(all, i -> i.blame != Blame.Target.HOST), i -> i.gpuKey)
                          > 1));
        },
        of -> {
          List<IncidentRow> all = faultsOfTheSameJobs(of);
          List<IncidentRow> ofTheCode = only(of, i -> i.blame == Blame.Target.APPLICATION);
          return aboutAJob(
              Action.FIX_JOB,
              count(distinct(all, i -> i.faultId), "fault")
                  + " on "
                  + count(distinct(all, i -> i.gpuKey), "GPU")
                  + " in "
                  + count(distinct(all, i -> i.applicationId), "application")
                  + ": the faults follow the job.",
              ofTheCode.isEmpty()
                  ? "Check its code, its libraries and its environment."
                  : last(ofTheCode).advice,
              of);
        });
  }

  private void theRestAsTheirIncidentsSay() {
    Predicate<IncidentRow> blamesTheHost = incident -> incident.blame == Blame.Target.HOST;
    explain(
        repairs::gpuBetweenRepairs,
        on -> on.stream().anyMatch(blamesTheHost),
        on -> byItsIncident(last(only(on, blamesTheHost)), on));
    for (List<IncidentRow> of : IncidentGroup.grouped(unexplained, this::job)) {
      IncidentRow latest = last(of);
      advice.add(
          aboutAJob(
              latest.blame == Blame.Target.APPLICATION && distinct(of, i -> i.faultId) > 1
                  ? Action.FIX_JOB
                  : Action.INVESTIGATE,
              count(distinct(of, i -> i.faultId), "fault")
                  + (distinct(of, i -> i.gpuKey) > 1
                      ? ". "
                      : ", on one GPU of " + latest.host + ". ")
                  + latest.evidence,
              latest.advice,
              of));
    }
  }

  private Advice byItsIncident(IncidentRow telling, List<IncidentRow> on) {
    return aboutAGpu(
        telling.blame == Blame.Target.HOST ? Action.FIX_HOST : Action.CORDON_GPU,
        telling.evidence,
        telling.advice,
        on);
  }

  private Advice aboutAGpu(Action action, String facts, String nextStep, List<IncidentRow> on) {
    IncidentRow latest = last(on);
    String subject = Gpu.label(latest.gpu) + " on " + latest.host;
    Advice one =
        repairs
            .releaseAfter(latest)
            .map(
                r ->
                    StringUtils.capitalize(r.author())
                        + " released it at "
                        + Text.time(r.from())
                        + ", after these faults.")
            .map(repaired -> new Advice(Action.NONE, subject, repaired, "", on))
            .orElseGet(() -> new Advice(action, subject, facts, nextStep, on));
    one.host = latest.host;
    one.gpu = latest.gpu;
    return one;
  }

  private Advice aboutAJob(Action action, String facts, String nextStep, List<IncidentRow> of) {
    String culprit =
        only(of, i -> i.faultedAlone).stream()
            .reduce((earlier, later) -> later)
            .map(
                i ->
                    " Stage "
                        + (i.partition >> 32)
                        + ", partition "
                        + (int) i.partition
                        + " faulted alone.")
            .orElse("");
    Advice one = new Advice(action, job(last(of)), facts + culprit, nextStep, of);
    one.owner = owners.apply(last(of));
    return one;
  }

  private String job(IncidentRow incident) {
    String owner = owners.apply(incident);
    return incident.job + (owner.isEmpty() ? "" : ", owned by " + owner);
  }

  private void explain(
      Function<IncidentRow, String> key,
      Predicate<List<IncidentRow>> applies,
      Function<List<IncidentRow>, Advice> conclude) {
    Set<IncidentRow> explained = new HashSet<>();
    for (List<IncidentRow> group : IncidentGroup.grouped(unexplained, key)) {
      // An executor that died of another process's fault says nothing of its GPU or its job.
      if (applies.test(only(group, i -> !i.bystander))) {
        advice.add(conclude.apply(group));
        explained.addAll(group);
      }
    }
    unexplained.removeIf(explained::contains);
  }

  private static IncidentRow last(List<IncidentRow> some) {
    return some.get(some.size() - 1);
  }
}
