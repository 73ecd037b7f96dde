package io.gpuguard.cli;

import com.fasterxml.jackson.annotation.JsonInclude;
import com.fasterxml.jackson.annotation.JsonProperty;
import com.fasterxml.jackson.annotation.JsonValue;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Quarantine;
import java.util.Collections;
import java.util.Locale;
import org.jspecify.annotations.Nullable;

/** One thing to do, about a GPU or a job. The annotated members are what --json prints. */
@JsonInclude(JsonInclude.Include.NON_NULL)
final class Advice {
  /** The most urgent first. */
  enum Action {
    CORDON_GPU("Cordon and reset"),
    FIX_HOST("Fix the host"),
    FIX_JOB("Fix the job"),
    INVESTIGATE("Look into"),
    NONE("Nothing");

    final String phrase;

    Action(String phrase) {
      this.phrase = phrase;
    }

    @JsonValue
    @Override
    public String toString() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  @JsonProperty final Action action;
  @JsonProperty final String subject;
  final String facts;
  final String nextStep;
  @JsonProperty @Nullable String host;
  @JsonProperty @Nullable Gpu gpu;
  @JsonProperty @Nullable String owner;

  /** Of the jobs that its incidents hit. Both are null in advice about a GPU or a host. */
  @JsonProperty @Nullable Integer jobsFailed;

  @JsonProperty @Nullable Integer jobsSucceeded;

  /** The incidents that it explains. */
  final IncidentGroup about;

  /** The quarantine that it rests on, where there is no incident. */
  @Nullable Quarantine quarantine;

  static Advice onQuarantine(Quarantine record, String facts) {
    Advice one =
        new Advice(
            record.takesWholeHost() ? Action.FIX_HOST : Action.CORDON_GPU,
            record.label() + " on " + record.host,
            facts,
            "Release it once it is repaired.",
            new IncidentGroup(Collections.emptyList()));
    one.host = record.host;
    one.gpu = record.takesWholeHost() ? null : record.gpu;
    one.quarantine = record;
    return one;
  }

  Advice(Action action, String subject, String facts, String nextStep, IncidentGroup about) {
    this.action = action;
    this.subject = subject;
    this.facts = facts;
    this.nextStep = nextStep;
    this.about = about;
  }

  @JsonProperty
  String why() {
    return (facts + " " + nextStep).trim();
  }

  /** GPUs and hosts come first, since they harm every job, and then the jobs that failed. */
  int urgency() {
    if (action == Action.CORDON_GPU || action == Action.FIX_HOST) {
      return 0;
    }
    return jobsFailed != null && jobsFailed > 0 ? 1 : 2;
  }

  /** Empty in advice about a GPU or a host. */
  String howItsJobsEnded() {
    if (jobsFailed == null || jobsSucceeded == null) {
      return "";
    } else if (jobsFailed + jobsSucceeded == 0) {
      return "Its end is not on record. ";
    } else if (jobsFailed + jobsSucceeded == 1) {
      return jobsFailed == 1 ? "The job FAILED. " : "The job succeeded. ";
    }
    return jobsFailed == 0
        ? "All " + jobsSucceeded + " runs succeeded. "
        : jobsFailed + " of " + (jobsFailed + jobsSucceeded) + " runs FAILED. ";
  }

  @JsonProperty
  int incidents() {
    return about.size();
  }
}
