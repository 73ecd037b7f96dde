package io.gpuguard.cli;

import static io.gpuguard.record.Text.count;

import io.gpuguard.record.Ledger;
import io.gpuguard.record.Quarantine;
import java.time.Instant;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** What was found, narrowed as the user asked. The terminal, the page and --json all show this. */
final class Report {
  final Findings findings;
  final IncidentGroup incidents;
  final List<Advice> advice;

  /** With those that a trial would have imposed. */
  final List<Quarantine> quarantines;

  final List<LossesWithoutPlugin> inferred;

  /** Null unless something here was recorded under action=log. */
  final @Nullable TrialResult trial;

  private final Ledger ledger;
  private final Filter filter;
  private final Instant now;

  Report(Findings findings, Filter filter, Instant now) {
    this.findings = findings;
    this.filter = filter;
    this.now = now;
    ledger = findings.ledger();
    IncidentGroup all = findings.incidents();
    Map<String, String> names = new HashMap<>();
    all.members.forEach(incident -> names.put(incident.applicationId, incident.applicationName));
    IncidentGroup inPeriod = all.only(incident -> filter.admits(incident.time));
    incidents = inPeriod.only(filter::admits);

    quarantines = ledger.of(Quarantine.QUARANTINE);
    quarantines.addAll(ledger.of(Quarantine.WOULD_QUARANTINE));
    quarantines.removeIf(q -> !filter.admits(q, names.getOrDefault(q.applicationId, "")));
    quarantines.sort(Comparator.comparing(Quarantine::from));
    // From the whole period: one application's incidents alone can't show where faults gather.
    advice = Conclusions.from(inPeriod, findings, ledger, now);
    advice.removeIf(
        one ->
            one.quarantine != null
                ? !quarantines.contains(one.quarantine)
                : !one.about.any(filter::admits));
    advice.sort(
        Comparator.comparing(Advice::urgency)
            .thenComparing(one -> one.action)
            .thenComparing(one -> -one.incidents()));
    trial = TrialResult.of(incidents, quarantines, findings);
    inferred = LossesWithoutPlugin.byHost(findings.applications(), filter);
  }

  String stateOf(Quarantine record) {
    if (isTrial(record)) {
      return "trial only";
    }
    return ledger.wasReleased(record) ? "released" : isInForce(record) ? "in force" : "ended";
  }

  boolean isInForce(Quarantine record) {
    return ledger.isInForce(record, now);
  }

  private static boolean isTrial(Quarantine record) {
    return record.kind.equals(Quarantine.WOULD_QUARANTINE);
  }

  private long withPlugin() {
    return findings.applications().stream().filter(logged -> logged.ranPlugin).count();
  }

  /** The first line never says that all is well about applications that ran without the plugin. */
  String headline() {
    int logs = findings.applications().size();
    long real = quarantines.stream().filter(record -> !isTrial(record)).count();
    return found()
        + (real == 0 ? "" : ", and " + count(real, "quarantine"))
        + "."
        + (logs == 0
            ? ""
            : " Read the event log of "
                + count(logs, "application")
                + ", of which "
                + withPlugin()
                + " ran the plugin."
                + unprotected(logs));
  }

  private String found() {
    if (findings.noneCouldBeRead()) {
      return "No incident could be read: " + findings.skipped() + " skipped";
    } else if (incidents.size() == 0) {
      boolean unwatched = withPlugin() < findings.applications().size();
      return filter.narrows
          ? "No recorded incident matches"
          : unwatched ? "The plugin recorded no incident" : "No GPU incidents";
    }
    long trials = incidents.trials();
    return count(incidents.size(), "GPU incident")
        + " on "
        + count(incidents.hosts(), "host")
        + " in "
        + count(incidents.applications(), "application")
        + (trials == 0 ? "" : ", " + trials + " of them in a trial with action=log");
  }

  private String unprotected(int logs) {
    if (withPlugin() == logs) {
      return "";
    } else if (inferred.isEmpty()) {
      return " The rest show no fatal CUDA error" + (filter.narrows ? " that matches." : ".");
    }
    return " The rest seem to have had "
        + count(
            inferred.stream().mapToLong(host -> host.fatalTaskFailures).sum(),
            "fatal CUDA task failure")
        + " and "
        + count(inferred.stream().mapToLong(host -> host.exitsWith20).sum(), "exit")
        + " with 20.";
  }

  Map<String, Object> json() {
    Map<String, Object> document = new LinkedHashMap<>();
    document.put("version", 1);
    document.put("advice", advice);
    document.put("incidents", oneAtATime(incidents.members, findings::whole));
    document.put("quarantines", quarantines.stream().filter(q -> !isTrial(q)).toArray());
    document.put("inForce", quarantines.stream().filter(this::isInForce).map(q -> q.id).toArray());
    document.put("wouldQuarantine", quarantines.stream().filter(Report::isTrial).toArray());
    if (trial != null) {
      document.put("trial", trial);
    }
    document.put("byGpu", rows(incidents.byGpu(), "host", "gpu"));
    document.put("byCause", rows(incidents.byCause(), "cause"));
    document.put(
        "byApplication",
        rows(incidents.byApplication(), "applicationId", "applicationName", "owner"));
    document.put("applicationsRead", findings.applications().size());
    document.put("applicationsWithPlugin", withPlugin());
    document.put("inferred", inferred);
    document.put("skipped", findings.skipped());
    return document;
  }

  private static Iterable<?> rows(List<IncidentGroup> groups, String... subject) {
    return oneAtATime(groups, group -> group.asJson(subject));
  }

  /** Each is made as it is printed: together they may not fit the heap. */
  private static <T, R> Iterable<R> oneAtATime(List<T> items, Function<T, R> toPrint) {
    return () -> items.stream().map(toPrint).iterator();
  }
}
