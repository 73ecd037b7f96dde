package io.gpuguard.cli;

import io.gpuguard.cli.Arguments.Misuse;
import io.gpuguard.record.Text;
import java.io.IOException;
import java.io.PrintStream;
import java.io.UncheckedIOException;

/** A command prints its usage on --help. It exits with 1 for an error, and with 2 for bad usage. */
abstract class Command {
  final PrintStream out;
  final PrintStream err;
  private final String usage;

  Command(String usage, PrintStream out, PrintStream err) {
    this.usage = usage;
    this.out = out;
    this.err = err;
  }

  abstract Arguments parse(String[] args) throws Misuse;

  /** Returns the exit code. An exception's message is for the user. */
  abstract int execute(Arguments arguments) throws Misuse, IOException;

  final int run(String... args) {
    try {
      Arguments arguments = parse(args);
      if (arguments.has("--help")) {
        out.println(usage);
        return 0;
      }
      return execute(arguments);
    } catch (Misuse e) {
      err.println("Error: " + Text.line(String.valueOf(e.getMessage()), 512) + "\n" + usage);
      return 2;
    } catch (IOException | UncheckedIOException | IllegalArgumentException e) {
      err.println("Error: " + Text.line(String.valueOf(e.getMessage()), 2048));
      return 1;
    }
  }
}
