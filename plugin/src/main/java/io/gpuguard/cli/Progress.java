package io.gpuguard.cli;

import io.gpuguard.support.Threads;
import java.io.PrintStream;
import java.util.function.LongConsumer;

/** One line on a terminal that counts the megabytes read, and is wiped at the end. */
final class Progress implements LongConsumer, AutoCloseable {
  private static final long EVERY_BYTES = 20_000_000;

  private final PrintStream terminal;
  private final boolean enabled;
  private final long start = Threads.now();
  private long bytes;

  Progress(PrintStream terminal, boolean enabled) {
    this.terminal = terminal;
    this.enabled = enabled;
  }

  @Override
  public void accept(long more) {
    boolean due = (bytes + more) / EVERY_BYTES > bytes / EVERY_BYTES;
    bytes += more;
    if (enabled && due) {
      terminal.print(
          "\rRead " + bytes / 1_000_000 + " MB in " + (Threads.now() - start) / 1000 + " s");
      terminal.flush();
    }
  }

  @Override
  public void close() {
    if (enabled && bytes >= EVERY_BYTES) {
      terminal.print("\r\033[K");
    }
  }
}
