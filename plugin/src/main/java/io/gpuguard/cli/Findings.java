package io.gpuguard.cli;

import static java.nio.file.StandardOpenOption.DELETE_ON_CLOSE;
import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;

import com.fasterxml.jackson.core.JsonParser.Feature;
import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.record.Aftermath;
import io.gpuguard.record.Drain;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Json;
import io.gpuguard.record.Ledger;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.RecordParser;
import io.gpuguard.record.Stored;
import io.gpuguard.record.Text;
import java.io.Closeable;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.channels.Channels;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * The records read so far, each once however many files hold it, and a count of what was skipped.
 */
final class Findings implements Closeable {
  static final String NOT_A_LOG = "not a log";

  /** Whole incidents wait on disk for --json and the page: together they may not fit the heap. */
  private final @Nullable FileChannel spool;

  private final Map<String, IncidentRow> incidents = new HashMap<>();
  private final Map<String, Drain> drains = new HashMap<>();
  private final Map<String, Aftermath> aftermaths = new HashMap<>();
  private final Map<String, Quarantine> quarantines = new HashMap<>();
  private final Map<String, LoggedApplication> applications = new TreeMap<>();
  private final Map<String, Integer> skipped = new TreeMap<>();

  /** One object for each GPU, by its JSON, which the rows share to save memory. */
  private final Map<String, Gpu> gpus = new HashMap<>();

  /**
   * The applications of logs whose later files don't say whose they are, by the log's directory.
   */
  final Map<String, LoggedApplication> rolledLogs = new HashMap<>();

  /** Whether the file being read lies where only an operator can have put it. */
  boolean readingOperatorsFiles = true;

  private String firstSkippedIn = "";
  private boolean skippedARecord;

  /** Unless it keeps whole incidents, only what the tables need is kept. */
  Findings(boolean keepsWholeIncidents) throws IOException {
    // Linux unlinks the file as it is opened, so nothing is left behind, however the process ends.
    spool =
        keepsWholeIncidents
            ? FileChannel.open(
                Files.createTempFile("gpu-guard-report", null), READ, WRITE, DELETE_ON_CLOSE)
            : null;
  }

  @Override
  public void close() throws IOException {
    if (spool != null) {
      spool.close();
    }
  }

  /** Returns the incident's place in the spool. All records are added before any is read back. */
  private long keep(Incident incident) throws IOException {
    if (spool == null) {
      return 0;
    }
    long place = spool.position();
    Channels.newOutputStream(spool).write(Json.MAPPER.writeValueAsBytes(incident));
    return place;
  }

  void add(JsonNode json, String file) {
    try {
      Stored record = RecordParser.record(json);
      if (record instanceof Incident) {
        Incident incident = (Incident) record;
        if (incident.gpu != null) {
          incident.gpu = gpus.merge(Json.write(incident.gpu), incident.gpu, (first, same) -> first);
        }
        incidents.merge(
            incident.id,
            new IncidentRow(incident, keep(incident)),
            (first, second) -> first.completeness > second.completeness ? first : second);
        if (incident.aftermath != null) {
          addAftermath(incident.id, incident.aftermath);
        }
      } else if (readingOperatorsFiles) {
        quarantines.put(((Quarantine) record).id, (Quarantine) record);
      } else if (!((Quarantine) record).kind.equals(Quarantine.RELEASE)) {
        Quarantine quarantine = (Quarantine) record;
        quarantine.byOperator = null;
        quarantine.writtenBy = null;
        quarantines.putIfAbsent(quarantine.id, quarantine);
      }
    } catch (RecordParser.Unusable e) {
      skippedARecord = true;
      skip(String.valueOf(e.getMessage()), file);
    } catch (IOException e) {
      // Unchecked, or it would pass for an input file that can't be read.
      throw new UncheckedIOException(
          "can't write to the temporary directory: " + e.getMessage(), e);
    }
  }

  void addDrain(String incidentId, Drain drain) {
    drains.put(incidentId, drain);
  }

  void addAftermath(String incidentId, Aftermath aftermath) {
    aftermaths.merge(
        incidentId, aftermath, (first, second) -> first.size() > second.size() ? first : second);
  }

  Aftermath aftermathOf(IncidentRow incident) {
    return aftermaths.getOrDefault(incident.id, new Aftermath());
  }

  /**
   * One answer for each job that these incidents hit, which is null if its end is not on record.
   */
  Collection<@Nullable Boolean> whetherJobsSucceeded(IncidentGroup some) {
    Map<String, @Nullable Boolean> ends = new HashMap<>();
    for (IncidentRow incident : some.members) {
      LoggedApplication logged = applications.get(incident.applicationId);
      String prefix = incident.applicationId + " ";
      incident.jobIds.forEach(
          job -> ends.putIfAbsent(prefix + job, logged == null ? null : logged.succeeded(job)));
      aftermathOf(incident).jobsSucceeded.forEach(job -> ends.put(prefix + job, true));
      aftermathOf(incident).jobsFailed.forEach(job -> ends.put(prefix + job, false));
    }
    return ends.values();
  }

  /** One whose event log is being read. */
  LoggedApplication application(String id) {
    return applications.computeIfAbsent(id, LoggedApplication::new);
  }

  Collection<LoggedApplication> applications() {
    return applications.values();
  }

  void skip(String why, String file) {
    if (skipped.isEmpty()) {
      firstSkippedIn = file;
    }
    skipped.merge(why, 1, Integer::sum);
  }

  IncidentGroup incidents() {
    List<IncidentRow> all = new ArrayList<>(incidents.values());
    for (IncidentRow incident : all) {
      // Records of the first release name no user, but their event log does.
      LoggedApplication logged = applications.get(incident.applicationId);
      if (incident.owner.isEmpty() && logged != null) {
        incident.owner = logged.user;
      }
    }
    all.sort(
        Comparator.comparing((IncidentRow incident) -> incident.time).thenComparing(i -> i.id));
    return new IncidentGroup(all);
  }

  Incident whole(IncidentRow sighting) {
    try {
      InputStream in =
          Channels.newInputStream(Objects.requireNonNull(spool).position(sighting.place));
      Incident incident =
          Json.MAPPER.reader().without(Feature.AUTO_CLOSE_SOURCE).readValue(in, Incident.class);
      Aftermath aftermath = aftermaths.get(incident.id);
      incident = aftermath == null ? incident : incident.followedBy(aftermath);
      Drain drain = drains.get(incident.id);
      return drain == null ? incident : incident.drained(drain);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  Ledger ledger() {
    return new Ledger(quarantines.values());
  }

  int skipped() {
    return skipped.values().stream().mapToInt(Integer::intValue).sum();
  }

  /** Whether it would mislead to say that there were no incidents. */
  boolean noneCouldBeRead() {
    return incidents.isEmpty()
        && (skippedARecord
            || (applications.isEmpty() && skipped() > skipped.getOrDefault(NOT_A_LOG, 0)));
  }

  @Nullable String warning() {
    return skipped.isEmpty()
        ? null
        : "Warning: skipped "
            + skipped()
            + " ("
            + skipped.entrySet().stream()
                .map(e -> e.getValue() + " " + e.getKey())
                .collect(Collectors.joining(", "))
            + "), the first in "
            + Text.line(firstSkippedIn, 1024);
  }
}
