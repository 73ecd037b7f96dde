package io.gpuguard.cli;

import com.fasterxml.jackson.annotation.JsonProperty;
import io.gpuguard.record.Aftermath;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Quarantine;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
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
    Set<Integer> jobs = new HashSet<>();
    Map<Integer, Boolean> succeeded = new HashMap<>();
    for (IncidentRow incident : ofOneApplication) {
      wouldHaltExecutors += incident.kind == Incident.Kind.HALT ? 1 : 0;
      wouldEndProcesses += incident.kind == Incident.Kind.WORKER ? 1 : 0;
      Aftermath after = findings.aftermathOf(incident);
      after.jobsSucceeded.forEach(job -> succeeded.put(job, true));
      after.jobsFailed.forEach(job -> succeeded.put(job, false));
      jobs.addAll(incident.trialJobs);
      if (after.gpuWorkedAgain) {
        gpuWorkedAgain.add(incident.id);
      }
    }
    jobs.addAll(succeeded.keySet());
    for (int job : jobs) {
      Boolean end =
          succeeded.containsKey(job)
              ? succeeded.get(job)
              : findings.jobSucceeded(ofOneApplication.get(0).applicationId, job);
      jobsOfUnknownEnd += end == null ? 1 : 0;
      jobsSucceeded += Boolean.TRUE.equals(end) ? 1 : 0;
      jobsFailed += Boolean.FALSE.equals(end) ? 1 : 0;
    }
  }
}
