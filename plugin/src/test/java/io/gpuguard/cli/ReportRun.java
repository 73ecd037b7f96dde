package io.gpuguard.cli;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.record.Json;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.util.Arrays;

/** One run of the report command. */
final class ReportRun {
  final int status;
  final String out;
  final String err;

  ReportRun(Object... args) throws IOException {
    ByteArrayOutputStream stdout = new ByteArrayOutputStream();
    ByteArrayOutputStream stderr = new ByteArrayOutputStream();
    status =
        new ReportCommand(
                new PrintStream(stdout, true, "UTF-8"),
                new PrintStream(stderr, true, "UTF-8"),
                true)
            .run(Arrays.stream(args).map(Object::toString).toArray(String[]::new));
    out = stdout.toString("UTF-8");
    err = stderr.toString("UTF-8");
  }

  JsonNode json() throws IOException {
    return Json.MAPPER.readTree(out);
  }
}
