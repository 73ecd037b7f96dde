package io.gpuguard.report;

import org.apache.commons.lang3.ArrayUtils;

/** Runs the report command, for those who name its class to spark-submit. */
public final class Main {
  private Main() {}

  public static void main(String[] args) {
    io.gpuguard.cli.Main.main(ArrayUtils.insert(0, args, "report"));
  }
}
