package io.gpuguard.cli;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.gpuguard.record.Blame;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Json;
import io.gpuguard.record.Summary;
import io.gpuguard.record.Text;
import java.io.IOException;
import java.io.Writer;
import java.time.Instant;
import java.util.List;
import java.util.Locale;
import org.apache.commons.io.IOUtils;
import org.apache.commons.text.StringEscapeUtils;

/** The report as one HTML page that runs no script and fetches nothing. */
final class HtmlPage {
  private static final int MAX_TEXT_BYTES = 128 * 1024;

  private static final int MAX_INCIDENTS = 300;

  private final Writer out;
  private final Report report;

  /** The newest, oldest first. */
  private final List<IncidentRow> shown;

  HtmlPage(Writer out, Report report) {
    this.out = out;
    this.report = report;
    int all = report.incidents.size();
    shown = report.incidents.members.subList(Math.max(0, all - MAX_INCIDENTS), all);
  }

  void write() throws IOException {
    out.write(IOUtils.toString(HtmlPage.class.getResource("head.html"), UTF_8));
    print("<p class=lead>%s</p>", report.headline());
    String warning = report.findings.warning();
    if (warning != null) {
      print("<p class=warning>%s</p>", warning);
    }
    for (Table<?> table : Tables.conclusions(report)) {
      table(table);
    }
    if (!shown.isEmpty()) {
      timeline();
    }
    for (Table<?> table : Tables.details(report)) {
      table(table);
    }
    if (!shown.isEmpty()) {
      heading("Incidents");
    }
    for (int number = shown.size() - 1; number >= 0; number--) {
      details(report.findings.whole(shown.get(number)), number);
    }
    print("</main></body></html>");
  }

  /** For a part that may not show every incident. */
  private void heading(String title) throws IOException {
    print("<h2>%s</h2>", title);
    if (shown.size() < report.incidents.size()) {
      print(
          "<p class=note>Only the newest %s of %s incidents are shown here. The tables count them all.</p>",
          shown.size(), report.incidents.size());
    }
  }

  private void timeline() throws IOException {
    Instant first = shown.get(0).time;
    Instant last = shown.get(shown.size() - 1).time;
    double span = last.toEpochMilli() - first.toEpochMilli();
    heading("Timeline by host");
    print("<p class=legend>");
    for (Blame.Target blame : Blame.Target.values()) {
      print("<span><i class=\"mark %s\"></i>%s</span>", blame, blame);
    }
    print("<span><i class=\"mark application trial\"></i>faint: a trial</span>");
    print("</p><div class=timeline>");
    for (IncidentGroup host : new IncidentGroup(shown).ranked(incident -> incident.host)) {
      print(
          "<div class=name>%s <small>%s</small></div><div class=lane>",
          host.latest().host, Text.count(host.faults(), "fault"));
      double[] rowEnds = {-100, -100, -100, -100};
      for (IncidentRow incident : host.members) {
        double percent =
            span == 0 ? 50 : 100 * (incident.time.toEpochMilli() - first.toEpochMilli()) / span;
        print(
            "<a class=\"mark %s\" style=\"left:%s%%;margin-top:%spx\" href=\"#incident-%s\" title=\"%s\"></a>",
            incident.blame + (incident.trial ? " trial" : ""),
            String.format(Locale.ROOT, "%.2f", percent),
            6 + 15 * freeRow(rowEnds, percent),
            shown.indexOf(incident),
            Text.time(incident.time) + " " + incident.cause);
      }
      print("</div>");
    }
    print(
        "<div></div><div class=axis><span>%s UTC</span><span>%s UTC</span></div></div>",
        Text.time(first), Text.time(last));
  }

  /** Stacks marks that would hide each other. */
  private static int freeRow(double[] rowEnds, double percent) {
    int row = 0;
    while (row < rowEnds.length - 1 && percent - rowEnds[row] < 1.6) {
      row++;
    }
    rowEnds[row] = percent;
    return row;
  }

  private void table(Table<?> table) throws IOException {
    print("<h2>%s</h2><div class=scroll><table>", table.title);
    for (int i = 0; i < table.rows.size(); i++) {
      print("<tr>");
      for (String cell : table.rows.get(i)) {
        print(
            i == 0 ? "<th>%s</th>" : cell.length() < 40 ? "<td class=short>%s</td>" : "<td>%s</td>",
            cell);
      }
      print("</tr>");
    }
    print("</table></div>");
    if (!table.footnote.isEmpty()) {
      print("<p class=note>%s</p>", table.footnote);
    }
  }

  /** The link's target is inside, so that following it opens the element. */
  private void details(Incident incident, int number) throws IOException {
    print(
        "<details><summary><i class=\"mark %s\"></i><time>%s</time> <b>%s</b> %s</summary><pre id=\"incident-%s\">%s</pre>",
        incident.blame.target,
        Text.time(Instant.parse(incident.time)),
        incident.host,
        Summary.error(incident) + (incident.wasATrial() ? " (trial)" : ""),
        number,
        Summary.of(incident));
    if (incident.exception != null) {
      print("<h3>Stack</h3><pre>%s</pre>", incident.exception.stack);
    }
    print(
        "<h3>Record</h3><pre>%s</pre></details>",
        Json.MAPPER.writerWithDefaultPrettyPrinter().writeValueAsString(incident));
  }

  /** The only way that a value reaches the page, so every one is escaped. */
  @SuppressWarnings("AnnotateFormatMethod")
  private void print(String markup, Object... values) throws IOException {
    Object[] escaped = new Object[values.length];
    for (int i = 0; i < values.length; i++) {
      escaped[i] = StringEscapeUtils.escapeHtml4(Text.block(values[i].toString(), MAX_TEXT_BYTES));
    }
    out.write(String.format(Locale.ROOT, markup, escaped) + "\n");
  }
}
