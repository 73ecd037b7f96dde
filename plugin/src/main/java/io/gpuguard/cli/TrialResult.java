package io.gpuguard.cli;

import com.fasterxml.jackson.annotation.JsonProperty;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Quarantine;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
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
      IncidentGroup incidents, List<Quarantine> quarantines, Findings findings) {
    TrialResult trial = new TrialResult();
    trial.wouldQuarantineGpus =
        quarantines.stream()
            .filter(record -> record.kind.equals(Quarantine.WOULD_QUARANTINE))
            .map(Quarantine::subject)
            .distinct()
            .count();
    IncidentGroup tried = incidents.only(incident -> incident.trial && !incident.isABadRow);
    trial.wouldHaltExecutors = tried.only(i -> i.kind == Incident.Kind.HALT).size();
    trial.wouldEndProcesses = tried.only(i -> i.kind == Incident.Kind.WORKER).size();
    IncidentGroup recovered = tried.only(incident -> findings.aftermathOf(incident).gpuWorkedAgain);
    recovered.members.forEach(incident -> trial.gpuWorkedAgain.add(incident.id));
    Collection<@Nullable Boolean> ends = findings.whetherJobsSucceeded(tried);
    trial.jobsFailed = Collections.frequency(ends, false);
    trial.jobsSucceeded = Collections.frequency(ends, true);
    trial.jobsOfUnknownEnd = Collections.frequency(ends, null);
    return tried.size() == 0 && trial.wouldQuarantineGpus == 0 ? null : trial;
  }
}
