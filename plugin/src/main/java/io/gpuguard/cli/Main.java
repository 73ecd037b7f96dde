package io.gpuguard.cli;

import io.gpuguard.record.Text;
import java.io.File;
import java.io.IOException;
import java.io.PrintStream;
import java.io.UncheckedIOException;
import java.util.Locale;
import org.apache.commons.lang3.ArrayUtils;

/** The jar's main class, so that spark-submit needs no --class. */
public final class Main {
  private static final String USAGE =
      "Usage: gpu-guard COMMAND ..., or spark-submit JAR COMMAND ...\n"
          + "  report [OPTION...] PATH...   says which GPUs to cordon and which jobs to fix\n"
          + "  quarantine DIR COMMAND ...   lists, adds and releases quarantines\n"
          + "Each explains itself with --help.";

  private Main() {}

  public static void main(String[] args) {
    int status = run(args, System.out, System.err);
    System.out.flush();
    if (status != 0) {
      System.exit(status);
    }
  }

  static int run(String[] args, PrintStream out, PrintStream err) {
    String command = args.length == 0 ? "" : args[0].toLowerCase(Locale.ROOT);
    String[] rest = ArrayUtils.subarray(args, 1, args.length);
    switch (command) {
      case "report":
        return new ReportCommand(out, err, stderrIsATerminal()).run(rest);
      case "quarantine":
        return new QuarantineCommand(out, err).run(rest);
      case "--help":
      case "-h":
      case "help":
        out.println(USAGE);
        return 0;
      default:
        err.println(
            "Error: "
                + (command.isEmpty()
                    ? "Name a command."
                    : "There is no command " + Text.line(args[0], 256) + ".")
                + "\n"
                + USAGE);
        return 2;
    }
  }

  /** Stdout may well be redirected. */
  private static boolean stderrIsATerminal() {
    try {
      return new File("/proc/self/fd/2").getCanonicalPath().matches("/dev/(pts/|tty).*");
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
