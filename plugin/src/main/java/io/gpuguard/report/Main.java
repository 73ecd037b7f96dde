package io.gpuguard.report;

import io.gpuguard.cli.ReportCommand;
import java.io.IOException;

/** The class that spark-submit runs for the report command, which docs/report.md describes. */
public final class Main {
  private Main() {}

  public static void main(String[] args) throws IOException {
    ReportCommand.runAndExit(args);
  }
}
