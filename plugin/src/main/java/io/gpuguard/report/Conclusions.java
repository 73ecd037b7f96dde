package io.gpuguard.report;

import static io.gpuguard.report.Table.count;

import io.gpuguard.incident.Blame;
import io.gpuguard.incident.Gpu;
import io.gpuguard.incident.Quarantine;
import io.gpuguard.report.Advice.Action;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/**
 * Tells the card from the code by what many incidents have in common. Each step explains some of
 * them, and the next sees only the rest, so a bad card's victims are never called bad jobs.
 */
final class Conclusions {
  private static final int MANY = 3;

  /** As often as the breaker lets a partition fault, by default: it never did succeed. */
  private static final int PERSISTENT = 4;

  /** What tells one run of a job from the next in its name: a date, a time or an id. */
  private static final Pattern RUN =
      Pattern.compile("\\p{XDigit}{8}(-\\p{XDigit}{4,12}){4}|\\d{4,}([-_:/T. ]\\d+)*");

  private final Function<Sighting, String> owners;
  private final List<Quarantine> releases;
  private final Map<String, String> jobNames = new HashMap<>();
  private final List<Sighting> unexplained;
  private final List<Advice> advice = new ArrayList<>();

  private Conclusions(
      List<Sighting> all, Function<Sighting, String> owners, List<Quarantine> releases) {
    unexplained = new ArrayList<>(all);
    this.owners = owners;
    this.releases = releases;
  }

  /** The incidents are oldest first. */
  static List<Advice> from(
      List<Sighting> incidents, Function<Sighting, String> owners, List<Quarantine> releases) {
    Conclusions steps = new Conclusions(incidents, owners, releases);
    steps.gpusThatNvmlConvicts();
    steps.gpusThatFaultWhateverRuns();
    steps.jobsThatFaultWhereverTheyRun();
    steps.theRestAsTheirIncidentsSay();
    steps.advice.sort(
        Comparator.comparing((Advice a) -> a.action).thenComparing(a -> -a.incidents()));
    return steps.advice;
  }

  private void gpusThatNvmlConvicts() {
    explain(i -> i.gpuKey, on -> on.stream().anyMatch(i -> i.nvmlConvicts), this::byItsEvidence);
  }

  /** Only jobs that fault nowhere else bear witness, or a few bad jobs would convict every GPU. */
  private void gpusThatFaultWhateverRuns() {
    Set<String> roaming = new HashSet<>();
    for (List<Sighting> ofJob : groups(this::job)) {
      if (distinct(ofJob, i -> i.gpuKey) > 1) {
        roaming.add(job(ofJob.get(0)));
      }
    }
    explain(
        i -> i.gpuKey,
        on -> {
          List<Sighting> witnesses = only(on, i -> !roaming.contains(job(i)));
          return distinct(witnesses, this::job) >= MANY || runsThatRecovered(witnesses) >= MANY;
        },
        on -> {
          boolean host = on.stream().allMatch(i -> i.blame == Blame.Target.HOST);
          return aboutAGpu(
              host ? Action.FIX_HOST : Action.CORDON_GPU,
              count(distinct(on, i -> i.faultId), "fault")
                  + " in "
                  + count(distinct(on, i -> i.applicationId), "application")
                  + " of "
                  + count(distinct(on, this::job), "job")
                  + ". Work that faults here faults on no other GPU, so it is not the code. "
                  + (host ? last(on).advice : "Replace the card if a reset doesn't cure it."),
              on);
        });
  }

  /** A bad job with one GPU to run on also faults there alone, but again and again. */
  private static long runsThatRecovered(List<Sighting> on) {
    Map<List<Object>, Integer> faults = new HashMap<>();
    Set<String> runs = on.stream().map(i -> i.applicationId).collect(Collectors.toSet());
    for (Sighting i : on) {
      if (faults.merge(Arrays.asList(i.applicationId, i.partition), 1, Integer::sum)
          == PERSISTENT) {
        runs.remove(i.applicationId);
      }
    }
    return only(on, i -> runs.contains(i.applicationId) && !i.bystander).stream()
        .map(i -> i.applicationId)
        .distinct()
        .count();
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
        i -> i.gpuKey, on -> on.stream().anyMatch(Sighting::blamesTheDevice), this::byItsEvidence);
    for (List<Sighting> of : groups(this::job)) {
      Sighting latest = last(of);
      advice.add(
          aboutAJob(
              latest.blame == Blame.Target.APPLICATION ? Action.FIX_JOB : Action.INVESTIGATE,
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
    Gpu gpu = latest.gpu == null ? new Gpu() : latest.gpu;
    String subject = Gpu.label(gpu) + " on " + latest.host;
    Advice one =
        releases.stream()
            .filter(r -> r.from().isAfter(latest.time) && r.covers(latest.host, gpu))
            .findFirst()
            .map(
                r ->
                    r.author()
                        + " released it at "
                        + Table.time(r.from())
                        + ", and it has not faulted since.")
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

  /** The same in each run of a job, and different for each user of a shared server. */
  private String job(Sighting incident) {
    String name =
        incident.applicationName.isEmpty()
            ? incident.applicationId
            : jobNames.computeIfAbsent(
                incident.applicationName, n -> RUN.matcher(n).replaceAll("*"));
    String owner = owners.apply(incident);
    return name
        + (incident.callSite.isEmpty() ? "" : " (" + incident.callSite + ")")
        + (owner.isEmpty() ? "" : ", owned by " + owner);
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

  private static List<Sighting> only(List<Sighting> some, Predicate<Sighting> which) {
    return some.stream().filter(which).collect(Collectors.toList());
  }

  private static long distinct(List<Sighting> some, Function<Sighting, String> key) {
    return some.stream().map(key).distinct().count();
  }

  private static Sighting last(List<Sighting> some) {
    return some.get(some.size() - 1);
  }
}
