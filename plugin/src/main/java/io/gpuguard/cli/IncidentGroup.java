package io.gpuguard.cli;

import com.fasterxml.jackson.annotation.JsonInclude;
import com.fasterxml.jackson.annotation.JsonProperty;
import io.gpuguard.record.Gpu;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** Some incidents, oldest first. The annotated members are what --json prints of a table's row. */
@JsonInclude(JsonInclude.Include.NON_NULL)
final class IncidentGroup {
  final List<IncidentRow> members;
  @JsonProperty @Nullable String host;
  @JsonProperty @Nullable Gpu gpu;
  @JsonProperty @Nullable String cause;
  @JsonProperty @Nullable String applicationId;
  @JsonProperty @Nullable String applicationName;
  @JsonProperty @Nullable String owner;

  IncidentGroup(List<IncidentRow> members) {
    this.members = members;
  }

  List<IncidentGroup> byGpu() {
    List<IncidentGroup> groups = ranked(incident -> incident.gpuKey);
    for (IncidentGroup group : groups) {
      group.host = group.latest().host;
      group.gpu = group.latest().gpu;
    }
    return groups;
  }

  List<IncidentGroup> byCause() {
    List<IncidentGroup> groups = ranked(incident -> incident.causeKey);
    groups.forEach(group -> group.cause = group.latest().cause);
    return groups;
  }

  /** A shared server has a row for each of its users. */
  List<IncidentGroup> byApplication() {
    List<IncidentGroup> groups = ranked(i -> i.applicationId + "\n" + i.owner);
    for (IncidentGroup group : groups) {
      group.applicationId = group.latest().applicationId;
      group.applicationName = group.latest().applicationName;
      group.owner = group.latest().owner;
    }
    return groups;
  }

  /** Repeat offenders first. */
  List<IncidentGroup> ranked(Function<IncidentRow, String> key) {
    List<IncidentGroup> groups = split(key);
    groups.sort(
        Comparator.comparing(IncidentGroup::faults).thenComparing(IncidentGroup::size).reversed());
    return groups;
  }

  /** In the order of their first incidents. */
  List<IncidentGroup> split(Function<IncidentRow, String> key) {
    Map<String, IncidentGroup> groups = new LinkedHashMap<>();
    for (IncidentRow incident : members) {
      groups
          .computeIfAbsent(key.apply(incident), k -> new IncidentGroup(new ArrayList<>()))
          .members
          .add(incident);
    }
    return new ArrayList<>(groups.values());
  }

  IncidentGroup only(Predicate<IncidentRow> which) {
    return new IncidentGroup(members.stream().filter(which).collect(Collectors.toList()));
  }

  boolean any(Predicate<IncidentRow> which) {
    return members.stream().anyMatch(which);
  }

  long distinct(Function<IncidentRow, ?> key) {
    return members.stream().map(key).distinct().count();
  }

  IncidentRow latest() {
    return members.get(members.size() - 1);
  }

  @JsonProperty("incidents")
  int size() {
    return members.size();
  }

  /** Executors that shared a GPU and died together count once. */
  @JsonProperty
  long faults() {
    return distinct(incident -> incident.faultId);
  }

  @JsonProperty
  long trials() {
    return only(incident -> incident.trial).size();
  }

  @JsonProperty
  long applications() {
    return distinct(incident -> incident.applicationId);
  }

  @JsonProperty
  long hosts() {
    return distinct(incident -> incident.host);
  }

  @JsonProperty
  long gpus() {
    return distinct(incident -> incident.gpuKey);
  }

  @JsonProperty
  Map<String, Integer> blame() {
    Map<String, Integer> counts = new TreeMap<>();
    members.forEach(incident -> counts.merge(incident.blame.toString(), 1, Integer::sum));
    return counts;
  }

  @JsonProperty
  String last() {
    return latest().time.toString();
  }
}
