package io.gpuguard.executor.python;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.gpuguard.config.Settings;
import io.gpuguard.detect.CudaCode;
import io.gpuguard.detect.CudaCode.Kind;
import io.gpuguard.incident.Incident;
import io.gpuguard.shim.Shim;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.apache.spark.SparkConf;
import org.jspecify.annotations.Nullable;

/**
 * Puts the plugin's Python where every worker that this JVM starts will run it. It goes by
 * PYTHONPATH, and not by spark.python.daemon.module, which spark-rapids refuses to share.
 */
final class WorkerModule {
  private static final String PATH = "PYTHONPATH";
  private static final String ENTRY_POINT = "sitecustomize.py";
  private static final List<String> FILES =
      Collections.unmodifiableList(
          Arrays.asList(
              ENTRY_POINT,
              "gpu_guard.py",
              "gpu_guard_start.py",
              "gpu_guard_hooks.py",
              "gpu_guard_probe.py",
              "gpu_guard_stacks.py"));

  final File directory;

  private final Map<String, String> environment;
  private final @Nullable String pathBefore = System.getenv(PATH);

  @SuppressWarnings("unchecked")
  WorkerModule(Settings settings, SparkConf conf, boolean hasGpu, File directory)
      throws IOException, IllegalAccessException {
    this.directory = directory;
    // Spark puts this setting ahead of the executor's own PYTHONPATH.
    for (String entry : conf.get("spark.executorEnv." + PATH, "").split(":", -1)) {
      if (!entry.isEmpty() && new File(entry, ENTRY_POINT).exists()) {
        throw new IOException(new File(entry, ENTRY_POINT) + " hides the plugin's");
      }
    }
    // Spark gives each worker this JVM's variable, and Java has no public way to set one.
    environment = (Map<String, String>) FieldUtils.readField(System.getenv(), "m", true);

    for (String file : FILES) {
      copy(WorkerModule.class.getResourceAsStream(file), new File(directory, file));
    }
    installShim(directory.toPath().resolve("libgpuguard.so"), settings.nativeDir);
    Files.write(directory.toPath().resolve("watch"), watchSettings(settings).getBytes(UTF_8));
    // By hand, because the JSON mapper would double what the plugin adds to an executor's start.
    Files.write(
        directory.toPath().resolve("settings.json"),
        settingsJson(settings, hasGpu).getBytes(UTF_8));
    for (String folder : Arrays.asList("inbox", "watched", "workers", "unverified")) {
      Files.createDirectory(directory.toPath().resolve(folder));
    }
    environment.put(
        PATH, directory.getAbsolutePath() + (pathBefore == null ? "" : ":" + pathBefore));
  }

  private static void copy(InputStream resource, File target) throws IOException {
    try (InputStream in = resource) {
      Files.copy(in, target.toPath());
    }
  }

  /** The operator has seen to it that native.dir is not mounted noexec, but a halt litters it. */
  private static void installShim(Path shim, Path nativeDir) throws IOException {
    copy(Shim.library(), shim.toFile());
    if (!shim.toFile().setExecutable(true) || !Files.isExecutable(shim)) {
      Path usable = Files.createTempDirectory(nativeDir, "gpuguard").resolve(shim.getFileName());
      Files.createSymbolicLink(shim, Files.move(shim, usable).toAbsolutePath());
    }
  }

  /** As watcher.c reads them. */
  private static String watchSettings(Settings settings) {
    return settings.watchdogInterval
        + " "
        + settings.probeTimeout
        + " "
        + (settings.halts ? settings.confirmTimeout : 0)
        + " "
        + StringUtils.join(CudaCode.numbers(code -> CudaCode.is(Kind.STICKY, code)), ' ');
  }

  private static String settingsJson(Settings settings, boolean hasGpu) {
    return String.format(
        Locale.ROOT,
        "{\"endsWorkers\": %b, \"exitCode\": %d, \"timeoutMillis\": %d, \"watchesStalls\": %b, \"startCodes\": %s}",
        settings.halts,
        Incident.EXIT_CODE,
        settings.probeTimeout,
        settings.stallTimeout > 0,
        Arrays.toString(CudaCode.numbers(code -> hasGpu && CudaCode.barsAStart(code))));
  }

  /** In local mode the JVM outlives the application. */
  void remove() {
    if (pathBefore == null) {
      environment.remove(PATH);
    } else {
      environment.put(PATH, pathBefore);
    }
  }
}
