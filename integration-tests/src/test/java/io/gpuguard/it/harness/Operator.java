package io.gpuguard.it.harness;

import java.nio.file.Path;
import org.apache.commons.lang3.ArrayUtils;

/** The quarantine command, in this JVM. */
public final class Operator {
  private Operator() {}

  /** Waits until the driver has stored the quarantine. */
  public static void release(Path directory, String gpu) {
    Cluster.await()
        .until(
            () ->
                ArrayUtils.isNotEmpty(
                    directory
                        .resolve("quarantines")
                        .toFile()
                        .list((folder, name) -> name.endsWith(".json"))));
    run(directory, "release", gpu);
  }

  public static void run(Path directory, String... words) {
    io.gpuguard.cli.Main.main(ArrayUtils.insert(0, words, "quarantine", directory.toString()));
  }
}
