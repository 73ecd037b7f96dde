package io.gpuguard.cli;

import com.fasterxml.jackson.annotation.JsonAutoDetect;
import com.fasterxml.jackson.annotation.JsonInclude;
import com.fasterxml.jackson.annotation.JsonProperty;
import com.fasterxml.jackson.annotation.JsonValue;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Quarantine;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import org.jspecify.annotations.Nullable;

/** One thing to do, about a GPU or a job. The annotated members are what --json prints. */
@JsonAutoDetect(fieldVisibility = JsonAutoDetect.Visibility.NONE)
@JsonInclude(JsonInclude.Include.NON_NULL)
public final class Advice {
  /** The most urgent first. */
  public enum Action {
    CORDON_GPU("Cordon and reset"),
    FIX_HOST("Fix the host"),
    FIX_JOB("Fix the job"),
    INVESTIGATE("Look into"),
    NONE("Nothing");

    public final String phrase;

    Action(String phrase) {
      this.phrase = phrase;
    }

    @JsonValue
    @Override
    public String toString() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  @JsonProperty public final Action action;
  @JsonProperty public final String subject;
  @JsonProperty public final String why;
  @JsonProperty @Nullable String host;
  @JsonProperty @Nullable Gpu gpu;
  @JsonProperty @Nullable String owner;

  /** The incidents that it explains. */
  final List<IncidentRow> about;

  /** The quarantine that it rests on, where there is no incident. */
  @Nullable Quarantine quarantine;

  static Advice onQuarantine(Quarantine record, String why) {
    Advice one =
        new Advice(
            record.takesWholeHost() ? Action.FIX_HOST : Action.CORDON_GPU,
            record.label() + " on " + record.host,
            why,
            Collections.emptyList());
    one.host = record.host;
    one.gpu = record.takesWholeHost() ? null : record.gpu;
    one.quarantine = record;
    return one;
  }

  Advice(Action action, String subject, String why, List<IncidentRow> about) {
    this.action = action;
    this.subject = subject;
    this.why = why;
    this.about = about;
  }

  @JsonProperty
  int incidents() {
    return about.size();
  }
}
