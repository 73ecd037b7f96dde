package io.gpuguard.cli;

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
import java.util.Collection;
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
import org.jspecify.annotations.Nullable;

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

  private final Findings findings;
  private final Repairs repairs;
  private final Ledger ledger;
  private final List<Quarantine> standing;
  private final List<Advice> advice = new ArrayList<>();
  private IncidentGroup unexplained;

  /** For each job, the faults that neither the device nor another process explains. */
  private final Map<String, List<IncidentRow>> faultsOfJob;

  private Conclusions(IncidentGroup all, Findings findings, Ledger ledger, Instant now) {
    unexplained = all.only(incident -> !incident.applicationName.equals(SMOKE_TEST));
    this.findings = findings;
    this.ledger = ledger;
    repairs = new Repairs(ledger);
    standing = ledger.inForce(now);
    // The first releases quarantined on three faults, with nothing to compare them with.
    standing.removeIf(
        record -> record.applicationId.isEmpty() || (record.onSuspicion && record.tries == null));
    faultsOfJob =
        unexplained.only(i -> !i.hasEvidence && !i.bystander && !i.isABadRow).members.stream()
            .collect(Collectors.groupingBy(IncidentRow::jobAndOwner));
  }

  static List<Advice> from(IncidentGroup incidents, Findings findings, Ledger ledger, Instant now) {
    Conclusions steps = new Conclusions(incidents, findings, ledger, now);
    steps.badRows();
    steps.gpusWithEvidenceOrAQuarantine();
    steps.gpusWhereFaultsGather();
    steps.jobsThatFaultOnSeveralGpus();
    steps.theRestAsTheirIncidentsSay();
    return steps.advice;
  }

  /** Bad rows are explained first, so that they count against no GPU. */
  private void badRows() {
    for (IncidentGroup of : unexplained.only(i -> i.isABadRow).split(IncidentRow::jobAndOwner)) {
      String facts =
          "map_batches set aside " + count(of.size(), "bad row") + " that faulted or crashed.";
      adviseOnJob(Action.INVESTIGATE, facts, of.latest().advice, of);
    }
    unexplained = unexplained.only(i -> !i.isABadRow);
  }

  private void gpusWithEvidenceOrAQuarantine() {
    gpusAsTheirIncidentsSay(incident -> incident.hasEvidence);
    for (IncidentGroup on :
        takeGpus(own -> own.size() > 0 && standingOn(own.latest()).isPresent())) {
      Quarantine record =
          standingOn(on.only(i -> !i.bystander).latest()).orElseThrow(IllegalStateException::new);
      String facts = quarantinedBecause(record);
      if (record.takesWholeHost() || !on.any(i -> i.blame != Blame.Target.HOST)) {
        adviseOnGpu(Action.FIX_HOST, facts, on.latest().advice, on);
      } else if (record.onSuspicion
          && on.distinct(i -> JobNames.inAnyRun(i.applicationName) + i.owner) == 1) {
        adviseOnGpu(
            Action.INVESTIGATE,
            facts + " Only one job has faulted there.",
            "Try another job on that card first: this one may work only on device 0. Reset or replace the card if that one faults too.",
            on);
      } else {
        adviseOnGpu(Action.CORDON_GPU, facts, "Replace the card if a reset doesn't cure it.", on);
      }
    }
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
    Predicate<IncidentRow> wasCompared = i -> comparedOnce.contains(i.applicationId + i.gpuKey);
    for (IncidentGroup on : takeGpus(own -> gathers(own) || own.any(wasCompared))) {
      adviseOnGpu(
          Action.INVESTIGATE,
          count(on.faults(), "fault")
              + " in "
              + count(on.applications(), "application")
              + " of "
              + count(on.distinct(IncidentRow::jobAndOwner), "job")
              + " fell on this GPU, and "
              + faultsOfTheSameJobs(on).only(i -> !i.gpuKey.equals(on.latest().gpuKey)).faults()
              + " on others. There is no evidence against the card, which may simply get more of that work.",
          "Read the host's kernel log for Xids, and run NVIDIA's diagnostics on it.",
          on);
    }
  }

  private boolean gathers(IncidentGroup on) {
    IncidentGroup passed = new IncidentGroup(new ArrayList<>());
    on.split(i -> i.applicationId + " " + i.stageAndPartition).stream()
        .filter(same -> same.size() < REPEATS)
        .forEach(same -> passed.members.addAll(same.members));
    // In a trial, a partition that always faults does so once in each run.
    return passed.distinct(i -> i.trial ? i.jobAndOwner() + i.stageAndPartition : i.faultId)
            >= REPEATS
        && passed.applications() > 1
        && on.size() >= CONCENTRATED * faultsOfTheSameJobs(on).size();
  }

  private IncidentGroup faultsOfTheSameJobs(IncidentGroup some) {
    return new IncidentGroup(
        some.members.stream()
            .map(IncidentRow::jobAndOwner)
            .distinct()
            .flatMap(job -> faultsOfJob.getOrDefault(job, Collections.emptyList()).stream())
            .collect(toList()));
  }

  private void jobsThatFaultOnSeveralGpus() {
    for (IncidentGroup of : take(IncidentRow::jobAndOwner, this::followTheJob)) {
      IncidentGroup all = faultsOfTheSameJobs(of);
      IncidentGroup ofTheCode = of.only(i -> i.blame == Blame.Target.APPLICATION);
      adviseOnJob(
          Action.FIX_JOB,
          count(all.faults(), "fault")
              + " on "
              + count(all.gpus(), "GPU")
              + " in "
              + count(all.applications(), "application")
              + ": the faults follow the job.",
          ofTheCode.size() == 0
              ? "Check its code, its libraries and its environment."
              : ofTheCode.latest().advice,
          of);
    }
  }

  /**
   * A job's faults on a bad card count too, once it has also faulted twice on cards with nothing
   * against them.
   */
  private boolean followTheJob(IncidentGroup of) {
    Predicate<IncidentRow> notTheHost = incident -> incident.blame != Blame.Target.HOST;
    return of.faults() > 1
        && (of.gpus() >= MANY_GPUS
            || (of.any(notTheHost) && faultsOfTheSameJobs(of).only(notTheHost).gpus() > 1));
  }

  private void theRestAsTheirIncidentsSay() {
    gpusAsTheirIncidentsSay(incident -> incident.blame == Blame.Target.HOST);
    for (IncidentGroup of : unexplained.split(IncidentRow::jobAndOwner)) {
      IncidentRow latest = of.latest();
      boolean keepsFaulting = latest.blame == Blame.Target.APPLICATION && of.faults() > 1;
      String where = of.gpus() > 1 ? "" : ", on one GPU of " + latest.host;
      String facts = count(of.faults(), "fault") + where + ". " + latest.evidence;
      adviseOnJob(keepsFaulting ? Action.FIX_JOB : Action.INVESTIGATE, facts, latest.advice, of);
    }
  }

  /** For each GPU that has such incidents, the advice is that of the latest. */
  private void gpusAsTheirIncidentsSay(Predicate<IncidentRow> convicts) {
    for (IncidentGroup on : takeGpus(own -> own.any(convicts))) {
      IncidentRow telling = on.only(convicts).latest();
      Action action = telling.blame == Blame.Target.HOST ? Action.FIX_HOST : Action.CORDON_GPU;
      adviseOnGpu(action, telling.evidence, telling.advice, on);
    }
  }

  private void adviseOnGpu(Action action, String facts, String nextStep, IncidentGroup on) {
    IncidentRow latest = on.latest();
    String subject = Gpu.label(latest.gpu) + " on " + latest.host;
    Advice one =
        repairs
            .releaseAfter(latest)
            .map(release -> new Advice(Action.NONE, subject, released(release), "", on))
            .orElseGet(() -> new Advice(action, subject, facts, nextStep, on));
    one.host = latest.host;
    one.gpu = latest.gpu;
    advice.add(one);
  }

  private static String released(Quarantine release) {
    return StringUtils.capitalize(release.author())
        + " released it at "
        + Text.time(release.from())
        + ", after these faults.";
  }

  private void adviseOnJob(Action action, String facts, String nextStep, IncidentGroup of) {
    IncidentGroup alone = of.only(incident -> incident.faultedAlone);
    String culprit =
        alone.size() == 0 ? "" : " " + alone.latest().stageAndPartition + " faulted alone.";
    Advice one = new Advice(action, of.latest().jobAndOwner(), facts + culprit, nextStep, of);
    one.owner = of.latest().owner;
    Collection<@Nullable Boolean> ends = findings.whetherJobsSucceeded(of);
    one.jobsFailed = Collections.frequency(ends, false);
    one.jobsSucceeded = Collections.frequency(ends, true);
    advice.add(one);
  }

  private List<IncidentGroup> takeGpus(Predicate<IncidentGroup> applies) {
    return take(repairs::gpuBetweenRepairs, applies);
  }

  /** Removes the groups that a step applies to from the unexplained incidents, and returns them. */
  private List<IncidentGroup> take(
      Function<IncidentRow, String> key, Predicate<IncidentGroup> applies) {
    List<IncidentGroup> taken = unexplained.split(key);
    // An executor that died of another process's fault says nothing of its GPU or its job.
    taken.removeIf(group -> !applies.test(group.only(i -> !i.bystander)));
    Set<IncidentRow> explained = new HashSet<>();
    taken.forEach(group -> explained.addAll(group.members));
    unexplained = unexplained.only(incident -> !explained.contains(incident));
    return taken;
  }
}
