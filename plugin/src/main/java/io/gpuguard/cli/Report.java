package io.gpuguard.cli;

import static io.gpuguard.record.Text.count;

import io.gpuguard.record.Incident;
import io.gpuguard.record.Ledger;
import io.gpuguard.record.Quarantine;
import java.time.Instant;
import java.util.Collection;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** What was found, narrowed as the user asked. The terminal, the page and --json all show this. */
final class Report {
  final Findings findings;
  final List<IncidentRow> incidents;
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
    List<IncidentRow> inPeriod = findings.incidents();
    Map<String, String> names = new HashMap<>();
    inPeriod.forEach(incident -> names.put(incident.applicationId, incident.applicationName));
    inPeriod.removeIf(incident -> !filter.admits(incident.time));
    incidents = inPeriod.stream().filter(filter::admits).collect(Collectors.toList());

    quarantines = ledger.of(Quarantine.QUARANTINE);

    quarantines.addAll(ledger.of(Quarantine.WOULD_QUARANTINE));
    quarantines.removeIf(q -> !filter.admits(q, names.getOrDefault(q.applicationId, "")));
    quarantines.sort(Comparator.comparing(Quarantine::from));
    // From the whole period: one application's incidents alone can't show where faults gather.
    advice = Conclusions.from(inPeriod, findings::ownerOf, ledger, now);
    advice.removeIf(
        one ->
            one.quarantine != null
                ? !quarantines.contains(one.quarantine)
                : one.about.stream().noneMatch(filter::admits));
    for (Advice one : advice) {
      if (one.owner != null) {
        Collection<@Nullable Boolean> ends = findings.whetherJobsSucceeded(one.about);
        one.jobsFailed = Collections.frequency(ends, false);
        one.jobsSucceeded = Collections.frequency(ends, true);
      }
    }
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
    return !isTrial(record) && !ledger.wasReleased(record) && record.end().isAfter(now);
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
    } else if (incidents.isEmpty()) {
      boolean unwatched = withPlugin() < findings.applications().size();
      return filter.narrows()
          ? "No recorded incident matches"
          : unwatched ? "The plugin recorded no incident" : "No GPU incidents";
    }
    long trials = incidents.stream().filter(incident -> incident.trial).count();
    return count(incidents.size(), "GPU incident")
        + " on "
        + count(incidents.stream().map(i -> i.host).distinct().count(), "host")
        + " in "
        + count(incidents.stream().map(i -> i.applicationId).distinct().count(), "application")
        + (trials == 0 ? "" : ", " + trials + " of them in a trial with action=log");
  }

  private String unprotected(int logs) {
    if (withPlugin() == logs) {
      return "";
    } else if (inferred.isEmpty()) {
      return " The rest show no fatal CUDA error" + (filter.narrows() ? " that matches." : ".");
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
    Iterable<Incident> oneAtATime = () -> incidents.stream().map(findings::whole).iterator();
    Map<String, Object> document = new LinkedHashMap<>();
    document.put("version", 1);
    document.put("advice", advice);
    document.put("incidents", oneAtATime);
    document.put("quarantines", quarantines.stream().filter(q -> !isTrial(q)).toArray());
    document.put("inForce", quarantines.stream().filter(this::isInForce).map(q -> q.id).toArray());
    document.put("wouldQuarantine", quarantines.stream().filter(Report::isTrial).toArray());
    if (trial != null) {
      document.put("trial", trial);
    }
    document.put("byGpu", IncidentGroup.byGpu(incidents));
    document.put("byCause", IncidentGroup.byCause(incidents));
    document.put("byApplication", IncidentGroup.byApplication(incidents, findings::ownerOf));
    document.put("applicationsRead", findings.applications().size());
    document.put("applicationsWithPlugin", withPlugin());
    document.put("inferred", inferred);
    document.put("skipped", findings.skipped());
    return document;
  }
}
