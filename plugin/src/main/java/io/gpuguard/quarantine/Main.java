package io.gpuguard.quarantine;

import io.gpuguard.cli.QuarantineCommand;

/**
 * The class that spark-submit runs for the quarantine command, which docs/quarantine.md describes.
 */
public final class Main {
  private Main() {}

  public static void main(String[] args) {
    QuarantineCommand.runAndExit(args);
  }
}
