package io.gpuguard.cli;

import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.gpuguard.event.GpuDrainEvent;
import io.gpuguard.event.GpuIncidentEvent;
import io.gpuguard.event.GpuQuarantineEvent;
import io.gpuguard.event.GpuTrialEvent;
import io.gpuguard.event.GpuWouldQuarantineEvent;
import io.gpuguard.record.Aftermath;
import io.gpuguard.record.Drain;
import io.gpuguard.record.Json;
import io.gpuguard.record.RecordParser;
import java.io.CharConversionException;
import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Reads one event log, or one file of a rolling one. */
final class EventLogReader {
  private static final String SPARKS = "SparkListener";
  private static final String OURS = "io.gpuguard.";
  private static final Pattern ROLLED =
      Pattern.compile(".*/events_\\d+_([^/]+?)(\\.(lz4|lzf|snappy|zstd|zst|gz|compact))*");

  /**
   * Databricks writes to "eventlog", and renames that with the date and compresses it from time to
   * time.
   */
  private static final Pattern RENAMED = Pattern.compile("(.*)/eventlog(-[\\d-]+)?(\\.gz)?");

  /** By a line's beginning: most events are of no interest, and nor are tasks that succeeded. */
  private static final Pattern NEEDS_NO_PARSING =
      Pattern.compile(
          "\\{\"Event\":\"(?:SparkListenerTaskEnd\",[^{]*\\{\"Reason\":\"Success\"|(?!io\\.gpuguard\\.|SparkListener(?:"
              + LoggedApplication.EVENTS
              + ")\")[^\"]+\")");

  /** No other field of an event is ever held: one SQL plan can outgrow the heap. */
  private static final Set<String> FIELDS =
      new HashSet<>(
          Arrays.asList(
              ("Event,incident,quarantine,incidentId,drain,aftermath,App ID,App Name,User,Spark Properties,"
                      + "Timestamp,Executor ID,Executor Info,Removed Reason,Task End Reason,"
                      + "Task Info,Job ID,Job Result,Completion Time")
                  .split(",")));

  private final Findings findings;
  private final String file;
  private @Nullable LoggedApplication application;
  private boolean ranPlugin;

  /** An executor can register before its application has announced itself. */
  private final List<JsonNode> addedEarly = new ArrayList<>();

  EventLogReader(Findings findings, String file) {
    this.findings = findings;
    this.file = file;
    Matcher rolled = ROLLED.matcher(file);
    if (rolled.matches()) {
      // Only a log's first file says whose it is. On YARN the name ends with the attempt.
      application =
          findings.application(
              rolled.group(1).replaceFirst("^(application_\\d+_\\d+)_\\d+$", "$1"));
    }
  }

  static boolean isRenamed(String file) {
    return RENAMED.matcher(file).matches();
  }

  void read(InputStream in) throws IOException {
    for (LineStream lines = new LineStream(in); lines.next(); ) {
      if (!lines.skipIfWhole(NEEDS_NO_PARSING)) {
        parse(lines);
      }
    }
    application().ranPlugin |= ranPlugin;
    Matcher renamed = RENAMED.matcher(file);
    if (renamed.matches()) {
      findings.rolledLogs.put(renamed.group(1), application());
    }
  }

  /** A log that has lost its beginning goes by the files before it, and else by its own name. */
  private LoggedApplication application() {
    Matcher renamed = RENAMED.matcher(file);
    if (application == null) {
      application =
          renamed.matches()
              ? findings.rolledLogs.computeIfAbsent(renamed.group(1), findings::application)
              : findings.application(file.substring(file.lastIndexOf('/') + 1));
    }
    return application;
  }

  private void parse(InputStream line) throws IOException {
    try (JsonParser json = Json.MAPPER.createParser(line)) {
      if (json.nextToken() == null) {
        return;
      }
      ObjectNode event = Json.MAPPER.createObjectNode();
      for (String name = json.nextFieldName(); name != null; name = json.nextFieldName()) {
        json.nextToken();
        if (FIELDS.contains(name)) {
          event.set(name, json.<JsonNode>readValueAsTree());
        }
        json.skipChildren();
      }
      String type = event.path("Event").asText();
      if (type.startsWith(SPARKS)) {
        addSparksEvent(type.substring(SPARKS.length()), event);
      } else if (type.startsWith(OURS)) {
        ours(type, event);
      } else if (type.isEmpty()) {
        findings.skip(RecordParser.DAMAGED, file);
      }
    } catch (JsonProcessingException | CharConversionException e) {
      findings.skip(RecordParser.DAMAGED, file);
    }
  }

  private void addSparksEvent(String type, JsonNode event) {
    if (type.equals("EnvironmentUpdate")) {
      ranPlugin |= LoggedApplication.namesThePlugin(event);
    } else if (type.equals("ExecutorAdded") && application == null) {
      addedEarly.add(event);
    } else if (type.matches(LoggedApplication.EVENTS)) {
      if (application == null && event.hasNonNull("App ID")) {
        application = findings.application(event.get("App ID").asText());
      }
      addedEarly.forEach(added -> application().hear("ExecutorAdded", added));
      addedEarly.clear();
      application().hear(type, event);
    }
  }

  private void ours(String type, JsonNode event) throws JsonProcessingException {
    ranPlugin = true;
    if (type.equals(GpuIncidentEvent.class.getName())) {
      findings.add(event.path("incident"), file);
    } else if (type.equals(GpuQuarantineEvent.class.getName())
        || type.equals(GpuWouldQuarantineEvent.class.getName())) {
      findings.add(event.path("quarantine"), file);
    } else if (type.equals(GpuDrainEvent.class.getName()) && event.path("drain").isObject()) {
      findings.addDrain(
          event.path("incidentId").asText(),
          Json.MAPPER.treeToValue(event.get("drain"), Drain.class));
    } else if (type.equals(GpuTrialEvent.class.getName()) && event.path("aftermath").isObject()) {
      findings.addAftermath(
          event.path("incidentId").asText(),
          Json.MAPPER.treeToValue(event.get("aftermath"), Aftermath.class));
    } else {
      findings.skip("of an unknown kind", file);
    }
  }
}
