package io.gpuguard.cli;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.toList;

import io.gpuguard.record.Gpu;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.RecordFiles;
import io.gpuguard.record.Stored;
import io.gpuguard.record.Text;
import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.StringJoiner;
import java.util.TreeMap;
import org.apache.hadoop.fs.FileStatus;
import org.jspecify.annotations.Nullable;

/**
 * The quarantines in force and the recent incidents, as node_exporter's textfile collector reads
 * them.
 */
final class PrometheusText {
  private static final Duration RECENT = Duration.ofHours(1);

  /** Each incident is a series of its own, so that a second one raises a second alert. */
  private static final int MAX_INCIDENTS = 1000;

  private final StringBuilder text = new StringBuilder();

  PrometheusText(List<Quarantine> inForce, RecordFiles files, Instant now) throws IOException {
    Map<String, Long> quarantines = new TreeMap<>();
    for (Quarantine record : inForce) {
      String basis =
          record.wasAddedByAnOperator()
              ? "operator"
              : record.onSuspicion ? "comparison" : "evidence";
      String blame =
          !basis.equals("evidence") ? "unknown" : record.takesWholeHost() ? "host" : "hardware";
      quarantines.put(
          labels(
              "host",
              record.host,
              "gpu",
              record.takesWholeHost() ? "all" : nameOf(record.gpu),
              "blame",
              blame,
              "basis",
              basis),
          1L);
    }
    gauge("quarantined", "1 for each GPU, or whole host, that is quarantined.", quarantines);
    addIncidents(files, now);
    gauge(
        "last_read_timestamp_seconds",
        "When the incident directory was read.",
        Collections.singletonMap("", now.getEpochSecond()));
  }

  private void addIncidents(RecordFiles files, Instant now) throws IOException {
    List<FileStatus> recent =
        Arrays.stream(files.list(RecordFiles.Folder.INCIDENTS))
            .filter(
                file ->
                    file.isFile() && file.getModificationTime() > now.minus(RECENT).toEpochMilli())
            .sorted(Comparator.comparingLong(FileStatus::getModificationTime).reversed())
            .limit(MAX_INCIDENTS)
            .collect(toList());
    Map<String, Long> incidents = new TreeMap<>();
    long unreadable = 0;
    for (FileStatus file : recent) {
      try {
        Stored record = files.read(file);
        if (record instanceof Incident) {
          Incident one = (Incident) record;
          incidents.put(
              labels(
                  "host",
                  one.host,
                  "gpu",
                  nameOf(one.gpu),
                  "blame",
                  one.blame.target.toString(),
                  "application",
                  one.applicationId,
                  "name",
                  one.applicationName,
                  "action",
                  one.badRow != null ? "bad_row" : one.wasATrial() ? "log" : "halt",
                  "incident",
                  one.id),
              Instant.parse(one.time).getEpochSecond());
        }
      } catch (IOException anotherUsers) {
        unreadable++;
      }
    }
    gauge("incident_timestamp_seconds", "When each incident of the last hour happened.", incidents);
    gauge(
        "unreadable_incidents",
        "Incidents of the last hour that this user may not read.",
        Collections.singletonMap("", unreadable));
  }

  private static String nameOf(@Nullable Gpu gpu) {
    return gpu == null
        ? "unknown"
        : gpu.uuid != null ? gpu.uuid : Objects.toString(gpu.address, "unknown");
  }

  private static String labels(String... namesAndValues) {
    StringJoiner all = new StringJoiner(",", "{", "}");
    for (int i = 0; i < namesAndValues.length; i += 2) {
      String value =
          Text.line(namesAndValues[i + 1], 256).replace("\\", "\\\\").replace("\"", "\\\"");
      all.add(namesAndValues[i] + "=\"" + value + "\"");
    }
    return all.toString();
  }

  private void gauge(String name, String help, Map<String, Long> series) {
    String metric = "gpu_guard_" + name;
    text.append("# HELP " + metric + " " + help + "\n# TYPE " + metric + " gauge\n");
    series.forEach((labels, value) -> text.append(metric + labels + " " + value + "\n"));
  }

  /** The format is UTF-8 whatever the locale, which under cron is ASCII. */
  byte[] bytes() {
    return text.toString().getBytes(UTF_8);
  }
}
