package io.gpuguard.cli;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.gpuguard.cli.Arguments.Misuse;
import io.gpuguard.record.Json;
import java.io.File;
import java.io.IOException;
import java.io.PrintStream;
import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.Paths;
import java.time.Instant;

/** The report command. Input that it can't read is an error. */
final class ReportCommand extends Command {
  private static final String USAGE =
      "Usage: gpu-guard report [OPTION...] PATH...\n"
          + "Each PATH is an incident file, a Spark event log, a zip or a directory of them, or a glob.\n"
          + "  --since TIME, --until TIME  such as 7d, 2026-12-01 or 2026-12-01T08:00Z\n"
          + "  --host NAME, --app ID_OR_NAME, --blame hardware|host|application|unknown\n"
          + "  --html FILE                 also write a page\n"
          + "  --json                      print JSON in place of the tables";

  private final boolean terminal;

  ReportCommand(PrintStream out, PrintStream err, boolean terminal) {
    super(USAGE, out, err);
    this.terminal = terminal;
  }

  @Override
  Arguments parse(String[] args) throws Misuse {
    return new Arguments(
        args, "--json", "--html", "--since", "--until", "--host", "--app", "--blame");
  }

  @Override
  int execute(Arguments arguments) throws IOException, Misuse {
    if (arguments.words.isEmpty()) {
      throw new Misuse("Name at least one path to read.");
    }
    Instant now = Instant.now();
    Filter filter = new Filter(arguments, now);
    String html = arguments.get("--html");
    try (Findings findings = new Findings(html != null || arguments.has("--json"))) {
      try (Progress progress = new Progress(err, terminal)) {
        new Sources(findings, progress).read(arguments.words);
      }
      if (findings.warning() != null) {
        err.println(findings.warning());
      }
      Report report = new Report(findings, filter, now);
      if (arguments.has("--json")) {
        Json.print(report.json(), out);
      } else {
        out.println(report.headline());
        Tables.conclusions(report).forEach(table -> out.print("\n" + table.asParagraphs()));
        Tables.details(report).forEach(table -> out.print("\n" + table));
      }
      if (html != null) {
        writePage(html, report);
      }
    }
    return 0;
  }

  private static void writePage(String name, Report report) throws IOException {
    // With the file name forgotten, the first log would be taken for it.
    if (new File(name).length() > 0 && !name.matches("(?i).*\\.html?")) {
      throw new IOException("--html would overwrite " + name + ", which is not an .html file");
    }
    try (Writer page = Files.newBufferedWriter(Paths.get(name), UTF_8)) {
      new HtmlPage(page, report).write();
    } catch (IOException | InvalidPathException e) {
      throw new IOException("can't write " + name + " (" + e + ")", e);
    }
  }
}
