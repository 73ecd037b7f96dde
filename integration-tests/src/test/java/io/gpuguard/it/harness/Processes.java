package io.gpuguard.it.harness;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** Child processes, as Java 8 can see them. */
public final class Processes {
  private Processes() {}

  public static final class Result {
    public int status;
    public String output;
  }

  public static Result run(ProcessBuilder command, Path scratch)
      throws IOException, InterruptedException {
    Path output = Files.createTempFile(scratch, "output", ".txt");
    Process process = command.redirectErrorStream(true).redirectOutput(output.toFile()).start();
    try {
      Result result = new Result();
      result.status = process.waitFor();
      result.output = new String(Files.readAllBytes(output), UTF_8);
      return result;
    } finally {
      process.destroy();
    }
  }

  /** A JVM that has Spark's jars and no others. */
  public static ProcessBuilder sparkClass(String home, String... arguments) {
    ProcessBuilder command =
        new ProcessBuilder(
            System.getProperty("java.home") + "/bin/java",
            "-XX:TieredStopAtLevel=1",
            "-cp",
            home + "/jars/*");
    command.environment().put("SPARK_HOME", home);
    Collections.addAll(command.command(), arguments);
    return command.redirectErrorStream(true);
  }

  /** The ids of live processes with this in their command line. */
  public static List<String> with(String argument) {
    List<String> ids = new ArrayList<>();
    for (String id : new File("/proc").list((dir, name) -> name.matches("\\d+"))) {
      if (read(id, "cmdline").contains(argument)) {
        ids.add(id);
      }
    }
    return ids;
  }

  public static String read(String id, String file) {
    try {
      return new String(Files.readAllBytes(new File("/proc/" + id, file).toPath()), UTF_8);
    } catch (IOException gone) {
      return "";
    }
  }

  public static String self() throws IOException {
    return new File("/proc/self").getCanonicalFile().getName();
  }
}
