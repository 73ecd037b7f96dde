package io.gpuguard.it.harness;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Arrays;

/** The jar's two commands, through spark-submit and in a small heap. */
public final class Commands {
  private Commands() {}

  public static String run(String command, Object... arguments)
      throws IOException, InterruptedException {
    ProcessBuilder submit =
        new ProcessBuilder(
            Artifacts.repository() + "/bin/spark-submit",
            "--driver-memory",
            "256m",
            "--class",
            "io.gpuguard." + command + ".Main",
            Artifacts.plugin());
    Arrays.stream(arguments).forEach(argument -> submit.command().add(argument.toString()));
    Path scratch = Paths.get(Artifacts.tests()).getParent();
    Processes.Result result = Processes.run(submit, scratch);
    assertThat(result.status).as(result.output).isZero();
    return result.output;
  }
}
