package io.gpuguard.cli;

import com.fasterxml.jackson.annotation.JsonAutoDetect;
import com.fasterxml.jackson.annotation.JsonInclude;
import com.fasterxml.jackson.annotation.JsonProperty;
import io.gpuguard.record.Gpu;
import java.util.Collection;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** Incidents that have something in common. The annotated members are what --json prints. */
@JsonAutoDetect(fieldVisibility = JsonAutoDetect.Visibility.NONE)
@JsonInclude(JsonInclude.Include.NON_NULL)
public final class IncidentGroup {
  public final List<IncidentRow> members;
  @JsonProperty public @Nullable String host;
  @JsonProperty public @Nullable Gpu gpu;
  @JsonProperty public @Nullable String cause;
  @JsonProperty public @Nullable String applicationId;
  @JsonProperty public @Nullable String applicationName;
  @JsonProperty public @Nullable String owner;

  /** Executors that shared a GPU and died together count once. */
  @JsonProperty public final long faults;

  private IncidentGroup(List<IncidentRow> members) {
    this.members = members;
    faults = distinct(members, incident -> incident.faultId);
  }

  public static List<IncidentGroup> byGpu(List<IncidentRow> incidents) {
    List<IncidentGroup> tallies = of(incidents, incident -> incident.gpuKey);
    for (IncidentGroup tally : tallies) {
      tally.host = tally.latest().host;
      tally.gpu = tally.latest().gpu;
    }
    return tallies;
  }

  public static List<IncidentGroup> byHost(List<IncidentRow> incidents) {
    return of(incidents, incident -> incident.host);
  }

  public static List<IncidentGroup> byCause(List<IncidentRow> incidents) {
    List<IncidentGroup> tallies = of(incidents, incident -> incident.causeKey);
    tallies.forEach(tally -> tally.cause = tally.latest().cause);
    return tallies;
  }

  /** A shared server has a row for each of its users. */
  public static List<IncidentGroup> byApplication(
      List<IncidentRow> incidents, Function<IncidentRow, String> owners) {
    List<IncidentGroup> tallies = of(incidents, i -> i.applicationId + "\n" + owners.apply(i));
    for (IncidentGroup tally : tallies) {
      tally.applicationId = tally.latest().applicationId;
      tally.applicationName = tally.latest().applicationName;
      tally.owner = owners.apply(tally.latest());
    }
    return tallies;
  }

  /** Repeat offenders first. */
  private static List<IncidentGroup> of(
      List<IncidentRow> inTimeOrder, Function<IncidentRow, String> key) {
    return grouped(inTimeOrder, key).stream()
        .map(IncidentGroup::new)
        .sorted(
            Comparator.comparingLong((IncidentGroup t) -> t.faults)
                .thenComparingInt(IncidentGroup::incidents)
                .reversed())
        .collect(Collectors.toList());
  }

  static Collection<List<IncidentRow>> grouped(
      List<IncidentRow> all, Function<IncidentRow, String> key) {
    return all.stream()
        .collect(Collectors.groupingBy(key, LinkedHashMap::new, Collectors.toList()))
        .values();
  }

  public IncidentRow latest() {
    return members.get(members.size() - 1);
  }

  @JsonProperty
  public int incidents() {
    return members.size();
  }

  @JsonProperty
  public long trials() {
    return members.stream().filter(incident -> incident.trial).count();
  }

  @JsonProperty
  public long applications() {
    return distinct(members, incident -> incident.applicationId);
  }

  @JsonProperty
  public long hosts() {
    return distinct(members, incident -> incident.host);
  }

  @JsonProperty
  public long gpus() {
    return distinct(members, incident -> incident.gpuKey);
  }

  @JsonProperty
  public Map<String, Long> blame() {
    return members.stream()
        .collect(
            Collectors.groupingBy(i -> i.blame.toString(), TreeMap::new, Collectors.counting()));
  }

  @JsonProperty
  String last() {
    return latest().time.toString();
  }

  static long distinct(List<IncidentRow> some, Function<IncidentRow, ?> key) {
    return some.stream().map(key).distinct().count();
  }

  static List<IncidentRow> only(List<IncidentRow> some, Predicate<IncidentRow> which) {
    return some.stream().filter(which).collect(Collectors.toList());
  }
}
