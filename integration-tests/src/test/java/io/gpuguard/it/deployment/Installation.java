package io.gpuguard.it.deployment;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Artifacts;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Commands;
import io.gpuguard.it.harness.Processes;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.apache.commons.io.FileUtils;
import org.apache.commons.lang3.ArrayUtils;

/** A Spark distribution as an operator sets it up for a fleet, with the files of examples/. */
final class Installation {
  static final Path EXAMPLES = Artifacts.repository().toPath().resolve("examples");

  final Path home;
  final Path shared;

  Installation(Path directory) throws IOException {
    home = Files.createTempDirectory(directory, "spark");
    shared = Files.createDirectory(home.resolve("gpu-guard"));
    for (String folder : Arrays.asList("bin", "sbin")) {
      for (File script : new File(Distribution.HOME, folder).listFiles(File::isFile)) {
        File copy = home.resolve(folder).resolve(script.getName()).toFile();
        FileUtils.copyFile(script, copy);
        assertThat(copy.setExecutable(true)).isTrue();
      }
    }
    Path jars = Files.createDirectory(home.resolve("jars"));
    for (File jar :
        ArrayUtils.add(
            new File(Distribution.HOME, "jars").listFiles(), new File(Artifacts.plugin()))) {
      Files.createSymbolicLink(jars.resolve(jar.getName()), jar.toPath());
    }
    FileUtils.write(
        home.resolve("conf/spark-defaults.conf").toFile(),
        FileUtils.readFileToString(EXAMPLES.resolve("spark-defaults.conf").toFile(), UTF_8)
                .replace("hdfs:///gpu-guard", shared.toString())
            // As on many fleets. The scripts must work under it.
            + "spark.submit.deployMode cluster\n",
        UTF_8);
  }

  ProcessBuilder command(Object... words) {
    ProcessBuilder command =
        new ProcessBuilder(Arrays.stream(words).map(Object::toString).toArray(String[]::new));
    command.environment().put("SPARK_HOME", home.toString());
    command.environment().put("HOME", home.toString());
    command.environment().put("SPARK_SUBMIT_OPTS", Cluster.QUICK_JVM);
    command.environment().put("SPARK_DAEMON_JAVA_OPTS", Cluster.QUICK_JVM);
    command.environment().put("SPARK_PID_DIR", home.toString());
    command.environment().put("GPU_GUARD_DIR", shared.toString());
    return command.directory(home.toFile());
  }

  String run(ProcessBuilder command) throws IOException, InterruptedException {
    Processes.Result result = Processes.run(command, home);
    assertThat(result.status).as(result.output).isZero();
    return result.output;
  }

  void quarantine(String action, String host) throws IOException, InterruptedException {
    Commands.run("quarantine", shared, action, host);
  }
}
