package io.gpuguard.it.harness;

import io.gpuguard.GpuGuardPlugin;
import io.gpuguard.simulated.Workload;
import java.io.File;
import java.io.IOException;
import java.net.URISyntaxException;
import org.apache.commons.lang3.StringUtils;
import org.awaitility.Awaitility;

/** Where the things under test are. */
public final class Artifacts {
  private Artifacts() {}

  public static String plugin() {
    return of(GpuGuardPlugin.class);
  }

  public static String smokeTest() {
    return new File(new File(tests()).getParent(), "spark-gpu-guard-smoke-test.jar").getPath();
  }

  public static String tests() {
    return of(Artifacts.class);
  }

  /**
   * What tasks need. Awaitility, because reading a lambda resolves all of its class's signatures.
   */
  public static String helpers() {
    return String.join(
        ":", of(Workload.class), tests(), of(Awaitility.class), of(org.postgresql.Driver.class));
  }

  /** See echo_program.c. */
  public static String echoProgram() {
    return repository() + "/cudf-jni-shim/target/test-classes/io/gpuguard/simulated/echo_program";
  }

  /** The directory of a tool that checks/toolchain installs. */
  public static String tool(String name) throws IOException, InterruptedException {
    Processes.Result tool =
        Processes.run(
            new ProcessBuilder(repository() + "/checks/toolchain", name),
            new File(tests()).getParentFile().toPath());
    if (tool.status != 0) {
      throw new IOException(tool.output);
    }
    return StringUtils.substringAfterLast("\n" + tool.output.trim(), "\n");
  }

  public static String cudf() {
    return of(ai.rapids.cudf.CudaException.class);
  }

  public static File repository() {
    return new File(tests()).getParentFile().getParentFile().getParentFile();
  }

  private static String of(Class<?> type) {
    try {
      return new File(type.getProtectionDomain().getCodeSource().getLocation().toURI()).getPath();
    } catch (URISyntaxException e) {
      throw new IllegalStateException(e);
    }
  }
}
