package io.gpuguard.cli;

import com.fasterxml.jackson.annotation.JsonProperty;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.gpuguard.record.Json;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.stream.Collectors;

/** Some incidents, oldest first. The annotated members are the counts that --json prints. */
final class IncidentGroup {
  final List<IncidentRow> members;

  IncidentGroup(List<IncidentRow> members) {
    this.members = members;
  }

  List<IncidentGroup> byGpu() {
    return ranked(incident -> incident.gpuKey);
  }

  List<IncidentGroup> byCause() {
    return ranked(incident -> incident.causeKey);
  }

  /** A shared server has a row for each of its users. */
  List<IncidentGroup> byApplication() {
    return ranked(incident -> incident.applicationId + "\n" + incident.owner);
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

  /** The row that --json prints: these fields of the latest incident, and then the counts. */
  ObjectNode asJson(String... subject) {
    ObjectNode latest = Json.MAPPER.valueToTree(latest());
    ObjectNode counts = Json.MAPPER.valueToTree(this);
    return latest.retain(subject).setAll(counts);
  }
}
