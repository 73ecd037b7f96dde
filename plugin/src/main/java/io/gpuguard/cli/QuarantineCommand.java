package io.gpuguard.cli;

import io.gpuguard.cli.Arguments.Misuse;
import io.gpuguard.record.Authority;
import io.gpuguard.record.QuarantineStore;
import io.gpuguard.record.RecordFiles;
import io.gpuguard.record.Text;
import io.gpuguard.spark.EventLogs;
import io.gpuguard.support.Times;
import java.io.IOException;
import java.io.PrintStream;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** The quarantine command. A check has exit codes of its own. */
final class QuarantineCommand extends Command {
  private static final String USAGE =
      "Usage: gpu-guard quarantine DIR COMMAND\n"
          + "  init GROUP      makes DIR, so that jobs can only add to it and GROUP are its operators\n"
          + "  list [--json | --prometheus]\n"
          + "  add GPU [--for TIME] [--reason TEXT] [--host HOST]\n"
          + "  release GPU [--dry-run]\n"
          + "  check [HOST]   exits with 1 if a GPU there is quarantined, 0 if not, 3 if unknown\n"
          + "DIR is spark.gpuGuard.incidentDir. GPU is a UUID, a host's name, or HOST/INDEX for a GPU with no known UUID.\n"
          + "TIME is such as 90min, 12h or 7d. Without it, a quarantine lasts until its release.";

  QuarantineCommand(PrintStream out, PrintStream err) {
    super(USAGE, out, err);
  }

  @Override
  Arguments parse(String[] args) throws Misuse {
    return new Arguments(args, "--json --prometheus --dry-run", "--for", "--reason", "--host");
  }

  private static String command(Arguments arguments) throws Misuse {
    List<String> words = arguments.words;
    String command = words.size() < 2 ? "" : words.get(1).toLowerCase(Locale.ROOT);
    if (!command.matches("init|list|add|release|check")) {
      throw new Misuse("Name a directory, and then init, list, add, release or check.");
    } else if (command.equals("check") && words.size() > 3) {
      throw new Misuse("check takes one host at most.");
    } else if (command.equals("init") && words.size() != 3) {
      throw new Misuse("init takes the name of the operators' group.");
    } else if (!command.equals("check") && words.size() != (command.equals("list") ? 2 : 3)) {
      throw new Misuse(command + (command.equals("list") ? " takes no GPU." : " takes one GPU."));
    } else if (!command.equals("add") && (arguments.has("--for") || arguments.has("--host"))) {
      throw new Misuse("--for and --host are options of add.");
    } else if (!command.equals("release") && arguments.has("--dry-run")) {
      throw new Misuse("--dry-run is an option of release.");
    } else if (arguments.has("--prometheus")
        && (!command.equals("list") || arguments.has("--json"))) {
      throw new Misuse("--prometheus is an option of list, in place of --json.");
    } else if (words.get(0).matches("(.*/)?(quarantines|trials|operators|fleet/[\\d-]{10})/*")) {
      throw new Misuse(
          words.get(0) + " is a folder inside the directory. Name the directory itself.");
    }
    return command;
  }

  @Override
  int execute(Arguments arguments) throws Misuse, IOException {
    String command = command(arguments);
    List<String> words = arguments.words;
    if (command.equals("check")) {
      return HealthCheck.run(words.get(0), words.size() > 2 ? words.get(2) : null, out, err);
    }
    Duration term = term(arguments.get("--for"));
    String reason =
        Text.line(Objects.toString(arguments.get("--reason"), "No reason was given."), 1024);
    try (RecordFiles files = new RecordFiles(words.get(0), new EventLogs().hadoop)) {
      if (command.equals("init")) {
        Authority.restrictTo(words.get(2).trim(), files);
        out.println(
            Text.line(
                "Jobs can now add records to "
                    + words.get(0)
                    + ". The group "
                    + words.get(2)
                    + " can read every incident, and add and release quarantines.",
                1024));
        return 0;
      }
      QuarantineEditor commands = new QuarantineEditor(files, out, err);
      if (arguments.has("--prometheus")) {
        commands.listForPrometheus();
      } else if (command.equals("list")) {
        commands.list(arguments.has("--json"));
      } else if (command.equals("add")) {
        commands.add(new GpuArgument(words.get(2)), arguments.get("--host"), term, reason);
      } else {
        commands.release(new GpuArgument(words.get(2)), reason, arguments.has("--dry-run"));
      }
    }
    return 0;
  }

  private static @Nullable Duration term(@Nullable String text) throws Misuse {
    if (text == null) {
      return null;
    }
    Duration term = Times.withUnit(text);
    if (term == null || term.isZero() || term.compareTo(QuarantineStore.MAX_TERM) > 0) {
      throw new Misuse(
          "--for is '"
              + text
              + "', but must be a time such as 90min or 12h, of "
              + QuarantineStore.MAX_TERM.toDays()
              + "d at most.");
    }
    return term;
  }
}
