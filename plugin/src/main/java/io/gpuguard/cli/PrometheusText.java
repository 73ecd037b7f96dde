package io.gpuguard.cli;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.gpuguard.record.Gpu;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.RecordFiles;
import io.gpuguard.record.RecordFiles.Folder;
import io.gpuguard.record.Stored;
import io.gpuguard.record.Text;
import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import org.apache.hadoop.fs.Path;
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
      String gpu = record.takesWholeHost() ? "all" : nameOf(record.gpu);
      quarantines.put(labels(record.host, gpu, blame, label("basis", basis)), 1L);
    }
    gauge("quarantined", "1 for each GPU, or whole host, that is quarantined.", quarantines);
    addIncidents(files, now);
    gauge(
        "last_read_timestamp_seconds",
        "When the incident directory was read.",
        Collections.singletonMap("", now.getEpochSecond()));
  }

  private void addIncidents(RecordFiles files, Instant now) throws IOException {
    Map<String, Long> incidents = new TreeMap<>();
    List<Path> unreadable = new ArrayList<>();
    for (Stored record :
        files.readNewest(Folder.INCIDENTS, MAX_INCIDENTS, now.minus(RECENT), unreadable::add)) {
      if (record instanceof Incident) {
        Incident incident = (Incident) record;
        incidents.put(labels(incident), Instant.parse(incident.time).getEpochSecond());
      }
    }
    gauge("incident_timestamp_seconds", "When each incident of the last hour happened.", incidents);
    gauge(
        "unreadable_incidents",
        "Incidents of the last hour that this user may not read.",
        Collections.singletonMap("", (long) unreadable.size()));
  }

  private static String nameOf(@Nullable Gpu gpu) {
    return gpu == null
        ? "unknown"
        : gpu.uuid != null ? gpu.uuid : Objects.toString(gpu.address, "unknown");
  }

  private static String labels(Incident incident) {
    return labels(
        incident.host,
        nameOf(incident.gpu),
        incident.blame.target.toString(),
        label("application", incident.applicationId),
        label("name", incident.applicationName),
        label(
            "action", incident.badRow != null ? "bad_row" : incident.wasATrial() ? "log" : "halt"),
        label("incident", incident.id));
  }

  /** Quarantines and incidents begin with the same three labels. */
  private static String labels(String host, String gpu, String blame, String... more) {
    String shared = String.join(",", label("host", host), label("gpu", gpu), label("blame", blame));
    return "{" + shared + "," + String.join(",", more) + "}";
  }

  private static String label(String name, String value) {
    return name + "=\"" + Text.line(value, 256).replace("\\", "\\\\").replace("\"", "\\\"") + "\"";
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
