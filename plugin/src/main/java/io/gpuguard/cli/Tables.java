package io.gpuguard.cli;

import static io.gpuguard.record.Text.time;

import io.gpuguard.record.Gpu;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.Text;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.BiConsumer;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The tables that the terminal and the page share. */
final class Tables {
  private static final int MAX_ROWS = 100;
  private static final int MAX_JOBS_NAMED = 3;

  private Tables() {}

  static Table advice(Report report) {
    Map<String, Advice> firstToSay = new HashMap<>();
    return filled(
        new Table("What to do", "Action", "What", "Why, and the next step"),
        report.advice,
        (table, one) -> {
          Advice first = firstToSay.computeIfAbsent(one.nextStep, step -> one);
          String step =
              first.equals(one) || one.nextStep.isEmpty()
                  ? one.nextStep
                  : "Do as for " + first.subject + ".";
          table.row(
              one.action.phrase,
              one.subject,
              (one.howItsJobsEnded() + one.facts + " " + step).trim());
        });
  }

  static Table trial(TrialResult trial) {
    Table table = new Table("What the trial shows", "Question", "Answer", "What it means");
    table.row(
        "Jobs that met a fault",
        trial.jobsFailed
            + " failed, "
            + trial.jobsSucceeded
            + " ran on and succeeded"
            + (trial.jobsOfUnknownEnd == 0
                ? ""
                : ", " + trial.jobsOfUnknownEnd + " with no end on record"),
        "These had a task in an incident, or on its executor afterwards. A job that ran on may have wrong rows if it ignores CUDA errors.");
    table.row(
        "What enforcing would have done",
        "halted "
            + Text.count(trial.wouldHaltExecutors, "executor")
            + ", ended "
            + Text.count(trial.wouldEndProcesses, "worker")
            + ", quarantined "
            + Text.count(trial.wouldQuarantineGpus, "GPU"),
        "Spark would have run their tasks again. A job that meets its fault every time would have failed, even one that ran on here.");
    table.row(
        "Incidents after which the GPU worked again",
        trial.gpuWorkedAgain.size(),
        trial.gpuWorkedAgain.isEmpty()
            ? "No process was seen to use its GPU after its incident."
            : "A halt may have been needless. Read these before you end the trial: "
                + String.join(", ", trial.gpuWorkedAgain));
    return table;
  }

  /** Those that have rows. */
  static List<Table> details(Report report) {
    return Stream.of(
            byGpu(report),
            byApplication(report),
            byCause(report),
            quarantines(report),
            inferred(report))
        .filter(table -> !table.isEmpty())
        .collect(Collectors.toList());
  }

  private static Table byGpu(Report report) {
    return filled(
        new Table(
            "By host and GPU", "Host", "GPU", "Faults", "Incidents", "Apps", "Blame", "Last (UTC)"),
        IncidentGroup.byGpu(report.incidents),
        (table, t) ->
            table.row(
                t.latest().host,
                Gpu.label(t.gpu),
                t.faults,
                incidents(t),
                t.applications(),
                blame(t),
                time(t.latest().time)));
  }

  private static Table byApplication(Report report) {
    return filled(
        new Table(
            "By application and owner",
            "Application",
            "Name",
            "Owner",
            "Incidents",
            "GPUs",
            "Blame",
            "Last (UTC)"),
        IncidentGroup.byApplication(report.incidents, report.findings::ownerOf),
        (table, t) ->
            table.row(
                t.latest().applicationId,
                t.latest().applicationName,
                String.valueOf(t.owner),
                incidents(t),
                t.gpus(),
                blame(t),
                time(t.latest().time)));
  }

  private static Table byCause(Report report) {
    return filled(
        new Table("By cause", "Incidents", "Hosts", "Blame", "Cause"),
        IncidentGroup.byCause(report.incidents),
        (table, t) -> table.row(incidents(t), t.hosts(), blame(t), t.latest().cause));
  }

  private static Table quarantines(Report report) {
    List<Quarantine> inForceAndNewestFirst = new ArrayList<>(report.quarantines);
    inForceAndNewestFirst.sort(
        Comparator.comparing(report::isInForce).thenComparing(Quarantine::from).reversed());
    return filled(
        new Table(
            "Quarantines", "Host", "GPU", "State", "From (UTC)", "Until (UTC)", "By", "Reason"),
        inForceAndNewestFirst,
        (table, q) ->
            table.row(
                q.host,
                q.label(),
                report.stateOf(q),
                time(q.from()),
                q.lastsUntilReleased() ? "released" : time(q.end()),
                q.author(),
                (q.onSuspicion ? "By comparison: " : "") + q.reason));
  }

  private static Table inferred(Report report) {
    return filled(
        new Table(
            "Without the plugin (inferred from the text of failures)",
            "Host",
            "Fatal task failures",
            "Exits with 20",
            "Apps",
            "Task time lost",
            "Errors",
            "Jobs that failed"),
        report.inferred,
        (table, host) ->
            table.row(
                host.host.isEmpty() ? "unknown" : host.host,
                host.fatalTaskFailures,
                host.exitsWith20,
                host.applications,
                duration(host.taskMillisLost),
                host.errors.entrySet().stream()
                    .map(error -> error.getValue() + " x " + error.getKey())
                    .collect(Collectors.joining(", ")),
                jobs(host.failedJobs)));
  }

  private static String duration(long millis) {
    return millis < 7_200_000
        ? String.format(Locale.ROOT, "%.1f s", millis / 1000.0)
        : String.format(Locale.ROOT, "%.1f h", millis / 3_600_000.0);
  }

  private static String jobs(List<LossesWithoutPlugin.FailedJob> failed) {
    return failed.isEmpty()
        ? "none"
        : failed.stream()
                .limit(MAX_JOBS_NAMED)
                .map(
                    j ->
                        "job "
                            + j.jobId
                            + " of "
                            + j.applicationName
                            + " ("
                            + j.applicationId
                            + ", "
                            + j.user
                            + ")")
                .collect(Collectors.joining(", "))
            + (failed.size() > MAX_JOBS_NAMED
                ? " and " + (failed.size() - MAX_JOBS_NAMED) + " more"
                : "");
  }

  private static String incidents(IncidentGroup tally) {
    return tally.incidents() + (tally.trials() == 0 ? "" : " (" + tally.trials() + " trial)");
  }

  private static String blame(IncidentGroup tally) {
    return tally.blame().entrySet().stream()
        .map(e -> tally.blame().size() == 1 ? e.getKey() : e.getKey() + " " + e.getValue())
        .collect(Collectors.joining(", "));
  }

  private static <T> Table filled(Table table, List<T> all, BiConsumer<Table, T> addRow) {
    all.stream().limit(MAX_ROWS).forEach(one -> addRow.accept(table, one));
    if (all.size() > MAX_ROWS) {
      table.footnote =
          "And " + (all.size() - MAX_ROWS) + " more. Narrow the report, or use --json.";
    }
    return table;
  }
}
