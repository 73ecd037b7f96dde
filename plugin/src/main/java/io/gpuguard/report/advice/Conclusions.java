package io.gpuguard.report.advice;

import static io.gpuguard.incident.Text.count;
import static io.gpuguard.report.advice.Tally.distinct;
import static io.gpuguard.report.advice.Tally.only;

import io.gpuguard.incident.Blame;
import io.gpuguard.incident.Gpu;
import io.gpuguard.incident.Ledger;
import io.gpuguard.incident.Quarantine;
import io.gpuguard.incident.Text;
import io.gpuguard.report.advice.Advice.Action;
import io.gpuguard.report.read.Sighting;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.regex.Pattern;

/**
 * Tells the card from the code by what many incidents have in common. Each step explains some of
 * them, and the next sees only the rest, so a bad card's victims are never called bad jobs.
 */
final class Conclusions {
  private static final int MANY = 3;

  /** Its fault is on purpose. */
  private static final String SMOKE_TEST = "spark-gpu-guard smoke test";

  /** What tells one run of a job from the next in its name: a date, a time or an id. */
  private static final Pattern RUN =
      Pattern.compile("\\p{XDigit}{8}(-\\p{XDigit}{4,12}){4}|\\d{4,}([-_:/T. ]\\d+)*");

  private final Function<Sighting, String> owners;
  private final List<Quarantine> releases;
  private final List<Quarantine> compared;
  private final Map<String, String> jobNames = new HashMap<>();
  private final List<Sighting> unexplained;
  private final List<Advice> advice = new ArrayList<>();

  private Conclusions(List<Sighting> all, Function<Sighting, String> owners, Ledger ledger) {
    unexplained = new ArrayList<>(all);
    unexplained.removeIf(incident -> incident.applicationName.equals(SMOKE_TEST));
    this.owners = owners;
    releases = ledger.of(Quarantine.RELEASE);
    compared = ledger.of(Quarantine.QUARANTINE);
    compared.addAll(ledger.fromSuspicions());
    // Earlier releases quarantined on three faults, with nothing to compare them with.
    compared.removeIf(record -> record.tries == null);
  }

  /** The incidents are oldest first. */
  static List<Advice> from(
      List<Sighting> incidents, Function<Sighting, String> owners, Ledger ledger) {
    Conclusions steps = new Conclusions(incidents, owners, ledger);
    steps.gpusThatNvmlConvicts();
    steps.gpusThatFaultWhateverRuns();
    steps.jobsThatFaultWhereverTheyRun();
    steps.theRestAsTheirIncidentsSay();
    steps.advice.sort(
        Comparator.comparing((Advice a) -> a.action).thenComparing(a -> -a.incidents()));
    return steps.advice;
  }

  private void gpusThatNvmlConvicts() {
    explain(
        this::gpuBetweenRepairs,
        on -> on.stream().anyMatch(i -> i.nvmlConvicts),
        this::byItsEvidence);
  }

  private void gpusThatFaultWhateverRuns() {
    Passing passing = new Passing(unexplained, this::job);
    explain(
        this::gpuBetweenRepairs,
        on -> passing.standOut(on) || (!on.isEmpty() && wasFoundOut(last(on))),
        on -> {
          boolean host = on.stream().allMatch(i -> i.blame == Blame.Target.HOST);
          return aboutAGpu(
              host ? Action.FIX_HOST : Action.CORDON_GPU,
              count(distinct(on, i -> i.faultId), "fault")
                  + " in "
                  + count(distinct(on, i -> i.applicationId), "application")
                  + " of "
                  + count(distinct(on, this::job), "job")
                  + ". The faults follow this GPU, and not the code. "
                  + (host ? last(on).advice : "Replace the card if a reset doesn't cure it."),
              on);
        });
  }

  /** By an application's own comparison, which knew how much work each GPU had done. */
  private boolean wasFoundOut(Sighting incident) {
    return incident.gpu != null
        && compared.stream().anyMatch(record -> record.covers(incident.host, incident.gpu));
  }

  /** Two incidents that each blame their device may well both be right. */
  private void jobsThatFaultWhereverTheyRun() {
    explain(
        this::job,
        of ->
            distinct(of, i -> i.gpuKey) >= MANY
                || distinct(only(of, i -> !i.blamesTheDevice()), i -> i.gpuKey) > 1,
        of -> {
          List<Sighting> ofTheCode = only(of, i -> i.blame == Blame.Target.APPLICATION);
          return aboutAJob(
              Action.FIX_JOB,
              count(distinct(of, i -> i.faultId), "fault")
                  + " on "
                  + count(distinct(of, i -> i.gpuKey), "GPU")
                  + " in "
                  + count(distinct(of, i -> i.applicationId), "application")
                  + ": it follows the job. "
                  + (ofTheCode.isEmpty()
                      ? "Check its code, its libraries and its environment."
                      : last(ofTheCode).advice),
              of);
        });
  }

  private void theRestAsTheirIncidentsSay() {
    explain(
        this::gpuBetweenRepairs,
        on -> on.stream().anyMatch(Sighting::blamesTheDevice),
        this::byItsEvidence);
    for (List<Sighting> of : groups(this::job)) {
      Sighting latest = last(of);
      advice.add(
          aboutAJob(
              latest.blame == Blame.Target.APPLICATION && distinct(of, i -> i.faultId) > 1
                  ? Action.FIX_JOB
                  : Action.INVESTIGATE,
              count(distinct(of, i -> i.faultId), "fault")
                  + (distinct(of, i -> i.gpuKey) > 1
                      ? ". "
                      : ", on one GPU of " + latest.host + ". ")
                  + latest.evidence
                  + " "
                  + latest.advice,
              of));
    }
  }

  /** Evidence against a GPU outweighs a later incident that shows none. */
  private Advice byItsEvidence(List<Sighting> on) {
    List<Sighting> measured = only(on, i -> i.nvmlConvicts);
    Sighting telling = last(measured.isEmpty() ? only(on, Sighting::blamesTheDevice) : measured);
    return aboutAGpu(
        telling.blame == Blame.Target.HOST ? Action.FIX_HOST : Action.CORDON_GPU,
        telling.evidence + " " + telling.advice,
        on);
  }

  private Advice aboutAGpu(Action action, String why, List<Sighting> on) {
    Sighting latest = last(on);
    String subject = Gpu.label(latest.gpu) + " on " + latest.host;
    Advice one =
        releaseAfter(latest)
            .map(
                r ->
                    r.author() + " released it at " + Text.time(r.from()) + ", after these faults.")
            .map(repaired -> new Advice(Action.NONE, subject, repaired, on))
            .orElseGet(() -> new Advice(action, subject, why, on));
    one.host = latest.host;
    one.gpu = latest.gpu;
    return one;
  }

  private Advice aboutAJob(Action action, String why, List<Sighting> of) {
    Advice one = new Advice(action, job(last(of)), why, of);
    one.owner = owners.apply(last(of));
    return one;
  }

  /** What came before a release says nothing of the GPU after it. */
  private String gpuBetweenRepairs(Sighting incident) {
    return incident.gpuKey + " " + releaseAfter(incident).map(release -> release.id).orElse("");
  }

  private Optional<Quarantine> releaseAfter(Sighting incident) {
    Gpu gpu = incident.gpu == null ? new Gpu() : incident.gpu;
    return releases.stream()
        .filter(
            release -> release.from().isAfter(incident.time) && release.covers(incident.host, gpu))
        .findFirst();
  }

  private String job(Sighting incident) {
    return name(incident)
        + (incident.callSite.isEmpty() ? "" : " (" + incident.callSite + ")")
        + owner(incident);
  }

  private String name(Sighting incident) {
    return incident.applicationName.isEmpty()
        ? incident.applicationId
        : jobNames.computeIfAbsent(incident.applicationName, n -> RUN.matcher(n).replaceAll("*"));
  }

  private String owner(Sighting incident) {
    String owner = owners.apply(incident);
    return owner.isEmpty() ? "" : ", owned by " + owner;
  }

  private void explain(
      Function<Sighting, String> key,
      Predicate<List<Sighting>> applies,
      Function<List<Sighting>, Advice> conclude) {
    Set<Sighting> explained = new HashSet<>();
    for (List<Sighting> group : groups(key)) {
      // An executor that died of another process's fault says nothing of its GPU or its job.
      if (applies.test(only(group, i -> !i.bystander))) {
        advice.add(conclude.apply(group));
        explained.addAll(group);
      }
    }
    unexplained.removeIf(explained::contains);
  }

  private Collection<List<Sighting>> groups(Function<Sighting, String> key) {
    return Tally.grouped(unexplained, key);
  }

  private static Sighting last(List<Sighting> some) {
    return some.get(some.size() - 1);
  }
}
