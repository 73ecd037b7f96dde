package io.gpuguard.cli;

import com.fasterxml.jackson.annotation.JsonProperty;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Quarantine;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** What a trial with action=log has shown. The annotated members are what --json prints. */
final class TrialResult {
  @JsonProperty int jobsFailed;
  @JsonProperty int jobsSucceeded;

  /** The application died or is still running, or an earlier release wrote the incident. */
  @JsonProperty int jobsOfUnknownEnd;

  @JsonProperty int wouldHaltExecutors;
  @JsonProperty int wouldEndProcesses;
  @JsonProperty long wouldQuarantineGpus;

  /** The ids of the incidents after which CUDA calls succeeded in the same process. */
  @JsonProperty final List<String> gpuWorkedAgain = new ArrayList<>();

  private TrialResult() {}

  /** Null if nothing was recorded in a trial. */
  static @Nullable TrialResult of(
      List<IncidentRow> incidents, List<Quarantine> quarantines, Findings findings) {
    TrialResult trial = new TrialResult();
    trial.wouldQuarantineGpus =
        quarantines.stream()
            .filter(record -> record.kind.equals(Quarantine.WOULD_QUARANTINE))
            .map(Quarantine::subject)
            .distinct()
            .count();
    List<IncidentRow> tried =
        IncidentGroup.only(incidents, incident -> incident.trial && !incident.isABadRow);
    IncidentGroup.grouped(tried, incident -> incident.applicationId)
        .forEach(some -> trial.add(some, findings));
    return tried.isEmpty() && trial.wouldQuarantineGpus == 0 ? null : trial;
  }

  private void add(List<IncidentRow> ofOneApplication, Findings findings) {

    for (IncidentRow incident : ofOneApplication) {
      wouldHaltExecutors += incident.kind == Incident.Kind.HALT ? 1 : 0;
      wouldEndProcesses += incident.kind == Incident.Kind.WORKER ? 1 : 0;
      if (findings.aftermathOf(incident).gpuWorkedAgain) {
        gpuWorkedAgain.add(incident.id);
      }
    }
    for (Boolean end : findings.whetherJobsSucceeded(ofOneApplication)) {
      jobsOfUnknownEnd += end == null ? 1 : 0;
      jobsSucceeded += Boolean.TRUE.equals(end) ? 1 : 0;
      jobsFailed += Boolean.FALSE.equals(end) ? 1 : 0;
    }
  }
}
