package io.gpuguard.report;

import io.gpuguard.incident.Gpu;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Quarantine;
import io.gpuguard.incident.Text;
import java.time.Instant;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.stream.Collectors;
import org.apache.commons.lang3.StringUtils;

/** The tables that the terminal and the page share. Every cell is one harmless line. */
final class Table {
  private static final DateTimeFormatter TIME =
      DateTimeFormatter.ofPattern("yyyy-MM-dd HH:mm:ss", Locale.ROOT).withZone(ZoneOffset.UTC);

  final String title;

  /** The first is the heading. */
  final List<List<String>> rows = new ArrayList<>();

  private Table(String title, Object... heading) {
    this.title = title;
    row(heading);
  }

  static String headline(List<Incident> incidents, List<Quarantine> quarantines) {
    String found =
        incidents.isEmpty()
            ? "No GPU incidents"
            : count(incidents.size(), "GPU incident")
                + " on "
                + count(Tally.byHost(incidents).size(), "host")
                + " in "
                + count(
                    incidents.stream().map(i -> i.applicationId).distinct().count(), "application");
    return found
        + (quarantines.isEmpty() ? "" : ", and " + count(quarantines.size(), "quarantine"))
        + ".";
  }

  /** Those that have rows. */
  static List<Table> all(List<Incident> incidents, List<Quarantine> quarantines) {
    Table gpus =
        new Table(
            "By host and GPU", "Host", "GPU", "Faults", "Incidents", "Apps", "Blame", "Last (UTC)");
    for (Tally t : Tally.byGpu(incidents)) {
      gpus.row(
          t.latest().host,
          Gpu.label(t.gpu),
          t.faults(),
          t.incidents(),
          t.applications(),
          blame(t),
          time(t.last()));
    }
    Table causes = new Table("By cause", "Incidents", "Hosts", "Blame", "Cause");
    Table advice = new Table("What to do next", "Host", "Blame", "Evidence and next step");
    for (Tally t : Tally.byCause(incidents)) {
      causes.row(t.incidents(), t.hosts(), blame(t), String.valueOf(t.cause));
    }
    for (Tally t : Tally.byGpu(incidents)) {
      // Evidence against the GPU outweighs a later incident that shows none.
      Incident telling =
          t.members.stream()
              .filter(i -> i.blame.convictsGpu())
              .reduce((a, b) -> b)
              .orElse(t.latest());
      advice.row(
          telling.host, telling.blame.target, telling.blame.evidence + " " + telling.blame.advice);
    }
    Table withheld = new Table("Quarantines", "Host", "GPU", "From (UTC)", "Application", "Reason");
    for (Quarantine q : quarantines) {
      withheld.row(
          q.host,
          q.label(),
          time(q.time),
          q.applicationId,
          (q.onSuspicion ? "On suspicion: " : "") + q.reason);
    }
    return Arrays.asList(gpus, causes, advice, withheld).stream()
        .filter(t -> t.rows.size() > 1)
        .collect(Collectors.toList());
  }

  static String time(String iso) {
    return TIME.format(Instant.parse(iso));
  }

  static String count(long n, String noun) {
    return n + " " + noun + (n == 1 ? "" : "s");
  }

  private static String blame(Tally tally) {
    return tally.blame().entrySet().stream()
        .map(e -> tally.blame().size() == 1 ? e.getKey() : e.getKey() + " " + e.getValue())
        .collect(Collectors.joining(", "));
  }

  private void row(Object... cells) {
    rows.add(
        Arrays.stream(cells)
            .map(cell -> Text.line(cell.toString(), 300))
            .collect(Collectors.toList()));
  }

  /** For a terminal. */
  @Override
  public String toString() {
    int[] widths = new int[rows.get(0).size()];
    for (List<String> row : rows) {
      Arrays.setAll(widths, i -> Math.max(widths[i], row.get(i).length()));
    }
    StringBuilder out = new StringBuilder(title).append('\n');
    for (List<String> row : rows) {
      for (int i = 0; i < widths.length; i++) {
        out.append("  ")
            .append(StringUtils.rightPad(row.get(i), i < widths.length - 1 ? widths[i] : 0));
      }
      out.append('\n');
    }
    return out.toString();
  }
}
