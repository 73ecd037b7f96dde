package io.gpuguard.cli;

import static io.gpuguard.record.Text.time;

import io.gpuguard.record.Gpu;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.Text;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.StringJoiner;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.commons.lang3.tuple.Triple;

/** The tables that the terminal and the page share. */
final class Tables {
  private static final int MAX_ROWS = 100;
  private static final int MAX_JOBS_NAMED = 3;

  private Tables() {}

  /** What to do, and what a trial shows, if there is anything to say. */
  static List<Table<?>> conclusions(Report report) {
    return report.trial == null
        ? withRows(advice(report))
        : withRows(advice(report), trial(report.trial));
  }

  static List<Table<?>> details(Report report) {
    return withRows(
        byGpu(report),
        byApplication(report),
        byCause(report),
        quarantines(report),
        inferred(report));
  }

  private static List<Table<?>> withRows(Table<?>... tables) {
    return Stream.of(tables).filter(table -> !table.isEmpty()).collect(Collectors.toList());
  }

  private static Table<?> advice(Report report) {
    Map<String, Advice> firstToSay = new HashMap<>();
    report.advice.forEach(one -> firstToSay.putIfAbsent(one.nextStep, one));
    return limited("What to do", report.advice)
        .column("Action", one -> one.action.phrase)
        .column("What", one -> one.subject)
        .column(
            "Why, and the next step", one -> why(one, firstToSay.getOrDefault(one.nextStep, one)));
  }

  /** A next step is given once, in the first advice that has it. */
  private static String why(Advice one, Advice first) {
    boolean repeats = !first.equals(one) && !one.nextStep.isEmpty();
    String step = repeats ? "Do as for " + first.subject + "." : one.nextStep;
    return (one.howItsJobsEnded() + one.facts + " " + step).trim();
  }

  private static Table<?> trial(TrialResult trial) {
    Triple<String, Object, String> jobs =
        Triple.of(
            "Jobs that met a fault",
            trial.jobsFailed
                + " failed, "
                + trial.jobsSucceeded
                + " ran on and succeeded"
                + (trial.jobsOfUnknownEnd == 0
                    ? ""
                    : ", " + trial.jobsOfUnknownEnd + " with no end on record"),
            "These had a task in an incident, or on its executor afterwards. A job that ran on may have wrong rows if it ignores CUDA errors.");
    Triple<String, Object, String> enforcing =
        Triple.of(
            "What enforcing would have done",
            "halted "
                + Text.count(trial.wouldHaltExecutors, "executor")
                + ", ended "
                + Text.count(trial.wouldEndProcesses, "worker")
                + ", quarantined "
                + Text.count(trial.wouldQuarantineGpus, "GPU"),
            "Spark would have run their tasks again. A job that meets its fault every time would have failed, even one that ran on here.");
    Triple<String, Object, String> needless =
        Triple.of(
            "Incidents after which the GPU worked again",
            trial.gpuWorkedAgain.size(),
            trial.gpuWorkedAgain.isEmpty()
                ? "No process was seen to use its GPU after its incident."
                : "A halt may have been needless. Read these before you end the trial: "
                    + String.join(", ", trial.gpuWorkedAgain));
    return new Table<>("What the trial shows", Arrays.asList(jobs, enforcing, needless))
        .column("Question", Triple::getLeft)
        .column("Answer", Triple::getMiddle)
        .column("What it means", Triple::getRight);
  }

  private static Table<?> byGpu(Report report) {
    return limited("By host and GPU", report.incidents.byGpu())
        .column("Host", group -> group.latest().host)
        .column("GPU", group -> Gpu.label(group.latest().gpu))
        .column("Faults", IncidentGroup::faults)
        .column("Incidents", Tables::incidents)
        .column("Apps", IncidentGroup::applications)
        .column("Blame", Tables::blame)
        .column("Last (UTC)", group -> time(group.latest().time));
  }

  private static Table<?> byApplication(Report report) {
    return limited("By application and owner", report.incidents.byApplication())
        .column("Application", group -> group.latest().applicationId)
        .column("Name", group -> group.latest().applicationName)
        .column("Owner", group -> group.latest().owner)
        .column("Incidents", Tables::incidents)
        .column("GPUs", IncidentGroup::gpus)
        .column("Blame", Tables::blame)
        .column("Last (UTC)", group -> time(group.latest().time));
  }

  private static Table<?> byCause(Report report) {
    return limited("By cause", report.incidents.byCause())
        .column("Incidents", Tables::incidents)
        .column("Hosts", IncidentGroup::hosts)
        .column("Blame", Tables::blame)
        .column("Cause", group -> group.latest().cause);
  }

  private static Table<?> quarantines(Report report) {
    List<Quarantine> inForceAndNewestFirst = new ArrayList<>(report.quarantines);
    inForceAndNewestFirst.sort(
        Comparator.comparing(report::isInForce).thenComparing(Quarantine::from).reversed());
    return limited("Quarantines", inForceAndNewestFirst)
        .column("Host", record -> record.host)
        .column("GPU", Quarantine::label)
        .column("State", report::stateOf)
        .column("From (UTC)", record -> time(record.from()))
        .column("Until (UTC)", Tables::until)
        .column("By", Quarantine::author)
        .column("Reason", record -> (record.onSuspicion ? "By comparison: " : "") + record.reason);
  }

  static String until(Quarantine record) {
    return record.lastsUntilReleased() ? "released" : time(record.end());
  }

  private static Table<?> inferred(Report report) {
    return limited("Without the plugin (inferred from the text of failures)", report.inferred)
        .column("Host", losses -> losses.host.isEmpty() ? "unknown" : losses.host)
        .column("Fatal task failures", losses -> losses.fatalTaskFailures)
        .column("Exits with 20", losses -> losses.exitsWith20)
        .column("Apps", losses -> losses.applications)
        .column("Task time lost", losses -> duration(losses.taskMillisLost))
        .column("Errors", losses -> errors(losses.errors))
        .column("Jobs that failed", losses -> jobs(losses.failedJobs));
  }

  private static String errors(Map<String, Integer> counts) {
    return counts.entrySet().stream()
        .map(error -> error.getValue() + " x " + error.getKey())
        .collect(Collectors.joining(", "));
  }

  private static String duration(long millis) {
    return millis < 7_200_000
        ? String.format(Locale.ROOT, "%.1f s", millis / 1000.0)
        : String.format(Locale.ROOT, "%.1f h", millis / 3_600_000.0);
  }

  private static String jobs(List<LossesWithoutPlugin.FailedJob> failed) {
    StringJoiner named = new StringJoiner(", ").setEmptyValue("none");
    failed.stream().limit(MAX_JOBS_NAMED).forEach(job -> named.add(job.toString()));
    int more = failed.size() - MAX_JOBS_NAMED;
    return named + (more > 0 ? " and " + more + " more" : "");
  }

  private static String incidents(IncidentGroup group) {
    return group.size() + (group.trials() == 0 ? "" : " (" + group.trials() + " trial)");
  }

  private static String blame(IncidentGroup group) {
    return group.blame().entrySet().stream()
        .map(e -> group.blame().size() == 1 ? e.getKey() : e.getKey() + " " + e.getValue())
        .collect(Collectors.joining(", "));
  }

  private static <T> Table<T> limited(String title, List<T> all) {
    Table<T> table = new Table<>(title, all.subList(0, Math.min(all.size(), MAX_ROWS)));
    if (all.size() > MAX_ROWS) {
      table.footnote =
          "And " + (all.size() - MAX_ROWS) + " more. Narrow the report, or use --json.";
    }
    return table;
  }
}
