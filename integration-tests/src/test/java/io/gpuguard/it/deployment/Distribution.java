package io.gpuguard.it.deployment;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Processes;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Collections;

/** The spark-submit of a whole Spark distribution, with the plugin on. */
final class Distribution {
  static final String HOME = System.getenv("SPARK_DISTRIBUTION");

  private Distribution() {}

  static Processes.Result submit(Path directory, String master, String... arguments)
      throws IOException, InterruptedException {
    ProcessBuilder command =
        new ProcessBuilder(
            HOME + "/bin/spark-submit",
            "--master",
            master,
            "--executor-memory",
            "512m",
            "--conf",
            "spark.plugins=" + Cluster.PLUGIN,
            "--conf",
            "spark.ui.enabled=false");
    for (String process : Arrays.asList("executor.default", "driver.default", "yarn.am.extra")) {
      Collections.addAll(
          command.command(), "--conf", "spark." + process + "JavaOptions=" + Cluster.QUICK_JVM);
    }
    Collections.addAll(command.command(), arguments);
    command.environment().put("SPARK_HOME", HOME);
    command.environment().put("YARN_CONF_DIR", directory.toString());
    return Processes.run(command.directory(directory.toFile()), directory);
  }
}
