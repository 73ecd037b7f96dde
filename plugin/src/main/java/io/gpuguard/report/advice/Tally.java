package io.gpuguard.report.advice;

import com.fasterxml.jackson.annotation.JsonAutoDetect;
import com.fasterxml.jackson.annotation.JsonInclude;
import com.fasterxml.jackson.annotation.JsonProperty;
import io.gpuguard.incident.Gpu;
import io.gpuguard.report.read.Sighting;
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
public final class Tally {
  public final List<Sighting> members;
  @JsonProperty public @Nullable String host;
  @JsonProperty public @Nullable Gpu gpu;
  @JsonProperty public @Nullable String cause;
  @JsonProperty public @Nullable String applicationId;
  @JsonProperty public @Nullable String applicationName;
  @JsonProperty public @Nullable String owner;

  /** Executors that shared a GPU and died together count once. */
  @JsonProperty public final long faults;

  private Tally(List<Sighting> members) {
    this.members = members;
    faults = distinct(members, incident -> incident.faultId);
  }

  public static List<Tally> byGpu(List<Sighting> incidents) {
    List<Tally> tallies = of(incidents, incident -> incident.gpuKey);
    for (Tally tally : tallies) {
      tally.host = tally.latest().host;
      tally.gpu = tally.latest().gpu;
    }
    return tallies;
  }

  public static List<Tally> byHost(List<Sighting> incidents) {
    return of(incidents, incident -> incident.host);
  }

  public static List<Tally> byCause(List<Sighting> incidents) {
    List<Tally> tallies = of(incidents, incident -> incident.causeKey);
    tallies.forEach(tally -> tally.cause = tally.latest().cause);
    return tallies;
  }

  /** A shared server has a row for each of its users. */
  public static List<Tally> byApplication(
      List<Sighting> incidents, Function<Sighting, String> owners) {
    List<Tally> tallies = of(incidents, i -> i.applicationId + "\n" + owners.apply(i));
    for (Tally tally : tallies) {
      tally.applicationId = tally.latest().applicationId;
      tally.applicationName = tally.latest().applicationName;
      tally.owner = owners.apply(tally.latest());
    }
    return tallies;
  }

  /** Repeat offenders first. */
  private static List<Tally> of(List<Sighting> inTimeOrder, Function<Sighting, String> key) {
    return grouped(inTimeOrder, key).stream()
        .map(Tally::new)
        .sorted(
            Comparator.comparingLong((Tally t) -> t.faults)
                .thenComparingInt(Tally::incidents)
                .reversed())
        .collect(Collectors.toList());
  }

  static Collection<List<Sighting>> grouped(List<Sighting> all, Function<Sighting, String> key) {
    return all.stream()
        .collect(Collectors.groupingBy(key, LinkedHashMap::new, Collectors.toList()))
        .values();
  }

  public Sighting latest() {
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

  static long distinct(List<Sighting> some, Function<Sighting, ?> key) {
    return some.stream().map(key).distinct().count();
  }

  static List<Sighting> only(List<Sighting> some, Predicate<Sighting> which) {
    return some.stream().filter(which).collect(Collectors.toList());
  }
}
