package io.gpuguard.it.harness;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.remote.Faults;
import java.nio.file.Path;

/**
 * Spark's classes, parsed once and shared by every executor. The tests launch well over a hundred,
 * and loading classes is most of what a launch costs.
 */
public final class ClassArchive {
  /** An archive serves only a class path that begins with the one that it was made from. */
  public static final String SPARK_JARS = System.getenv("SPARK_HOME") + "/jars/*";

  private static String options;

  private ClassArchive() {}

  /** For an executor's JVM. */
  static synchronized String options() {
    if (options == null) {
      options = "";
      try {
        // Java 8 archives only its own classes, and benchmarks launch executors as users do.
        boolean wanted =
            !System.getProperty("java.version").startsWith("1.")
                && System.getenv("BENCHMARK") == null;
        options = wanted ? make() : "";
      } catch (Exception e) {
        throw new IllegalStateException(e);
      }
    }
    return options;
  }

  private static String make() throws Exception {
    Cluster sample = new Cluster(1, 1);
    Path list = sample.directory.resolve("classes.txt");
    String archive = "-XX:SharedArchiveFile=" + sample.directory.resolveSibling("executor.jsa");
    sample.set(
        "spark.executor.extraJavaOptions", Cluster.QUICK_JVM + " -XX:DumpLoadedClassList=" + list);
    try (Cluster running = sample.start()) {
      running.run(2, i -> Faults.useGpu());
    }
    Processes.Result dump =
        Processes.run(
            Processes.sparkClass(
                System.getenv("SPARK_HOME"),
                "-Xshare:dump",
                "-XX:SharedClassListFile=" + list,
                archive),
            sample.directory);
    assertThat(dump.status).as(dump.output).isZero();
    return archive;
  }
}
