package io.gpuguard.spark;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import org.apache.spark.SparkEnv;

/** An executor's host name and scratch directory. */
public final class ExecutorHome {
  private ExecutorHome() {}

  /** The plugin's context has no host name on an executor, which listens on no RPC port. */
  public static String host() {
    return SparkEnv.get().blockManager().blockManagerId().host();
  }

  /** Under spark.local.dir, which the cluster manager clears even after a halt. */
  public static File scratchDirectory() throws IOException {
    File parent = SparkEnv.get().blockManager().diskBlockManager().localDirs()[0];
    return Files.createTempDirectory(parent.toPath(), "gpu-guard-").toFile().getAbsoluteFile();
  }
}
