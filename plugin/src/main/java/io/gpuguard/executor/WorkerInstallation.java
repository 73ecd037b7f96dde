package io.gpuguard.executor;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.gpuguard.config.Settings;
import io.gpuguard.device.CudaCode;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Text;
import io.gpuguard.shim.Shim;
import io.gpuguard.shim.Watchers;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import org.apache.commons.io.FileUtils;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.text.StringEscapeUtils;
import org.apache.spark.SparkConf;

/**
 * Has CUDA load the shim in this JVM and in every process under it, and puts the plugin's Python
 * where every worker will run it. That goes by PYTHONPATH, and not by spark.python.daemon.module,
 * which spark-rapids refuses to share.
 */
final class WorkerInstallation {
  private static final String PATH = "PYTHONPATH";
  private static final String INJECTION = "CUDA_INJECTION64_PATH";
  private static final String ENTRY_POINT = "sitecustomize.py";
  private static final List<String> FILES =
      Collections.unmodifiableList(
          Arrays.asList(
              ENTRY_POINT,
              "gpu_guard_rows.py",
              "gpu_guard_start.py",
              "gpu_guard_hooks.py",
              "gpu_guard_streams.py",
              "gpu_guard_probe.py",
              "gpu_guard_stacks.py"));

  /** The files of the package that jobs import, without their extensions. */
  private static final String PACKAGE =
      "__init__ _child _cuda _dataframe _executor _frames _search _server _task _wire";

  final File directory;

  /** False if a profiler has taken the CUDA driver's hook. */
  final boolean isInjected = StringUtils.isEmpty(System.getenv(INJECTION));

  private final Settings settings;
  private final ChildEnvironment environment;

  WorkerInstallation(Settings settings, Watchers shim, File directory)
      throws IOException, IllegalAccessException {
    this.settings = settings;
    this.directory = directory;
    environment = new ChildEnvironment(shim);
    Path library = directory.toPath().resolve("libgpuguard.so");
    installShim(library, settings.nativeDir);
    environment.set("SPARK_GPU_GUARD_HOME", directory.getPath());
    if (isInjected) {
      environment.set(INJECTION, library.toString());
    }
  }

  /** Without these files, the shim does nothing in a child process. */
  void watchChildren() throws IOException {
    for (String folder : Arrays.asList("inbox", "watched", "workers")) {
      Files.createDirectory(directory.toPath().resolve(folder));
    }
    copy(
        WorkerInstallation.class.getResourceAsStream("python/gpu_guard_held.py"),
        new File(directory, "gpu_guard_held.py"));
    Files.write(directory.toPath().resolve("watch"), watchSettings(settings).getBytes(UTF_8));
  }

  void hookPython(SparkConf conf, boolean hasGpu) throws IOException {
    // Spark puts this setting ahead of the executor's own PYTHONPATH.
    for (String entry : conf.get("spark.executorEnv." + PATH, "").split(":", -1)) {
      if (!entry.isEmpty() && new File(entry, ENTRY_POINT).exists()) {
        throw new IOException(new File(entry, ENTRY_POINT) + " hides the plugin's");
      }
    }
    for (String file : FILES) {
      copy(
          WorkerInstallation.class.getResourceAsStream("python/" + file),
          new File(directory, file));
    }
    Files.createDirectory(directory.toPath().resolve("gpu_guard"));
    for (String module : StringUtils.split(PACKAGE)) {
      String file = "gpu_guard/" + module + ".py";
      copy(WorkerInstallation.class.getResourceAsStream("/" + file), new File(directory, file));
    }
    // By hand, because the JSON mapper would double what the plugin adds to an executor's start.
    Files.write(
        directory.toPath().resolve("settings.json"),
        settingsJson(settings, conf, hasGpu).getBytes(UTF_8));
    String pathBefore = System.getenv(PATH);
    environment.set(PATH, directory.getPath() + (pathBefore == null ? "" : ":" + pathBefore));
  }

  /** From then on the workers' children also answer the stall watch, which costs each a thread. */
  void noteGpuInUse() throws IOException {
    FileUtils.touch(new File(directory, "gpu-in-use"));
  }

  private static void copy(InputStream resource, File target) throws IOException {
    try (InputStream in = resource) {
      Files.copy(in, target.toPath());
    }
  }

  /**
   * The operator has made sure that native.dir is not mounted noexec. It is not the first choice,
   * because a halt leaves its files there.
   */
  private static void installShim(Path shim, Path nativeDir) throws IOException {
    copy(Shim.library(), shim.toFile());
    if (!shim.toFile().setExecutable(true) || !Files.isExecutable(shim)) {
      Path usable = Files.createTempDirectory(nativeDir, "gpuguard").resolve(shim.getFileName());
      Files.createSymbolicLink(shim, Files.move(shim, usable).toAbsolutePath());
    }
  }

  /** Returns the settings in the form that watcher.c reads. */
  private static String watchSettings(Settings settings) {
    return StringUtils.joinWith(
        " ",
        settings.watchdogInterval,
        settings.probeTimeout,
        settings.halts ? settings.confirmTimeout : 0,
        ProcessTree.self(),
        settings.usesDriverLog ? 1 : 0,
        StringUtils.join(CudaCode.numbers(CudaCode::isCertainlySticky), ' '),
        0,
        CudaCode.UNKNOWN.number,
        0);
  }

  private static String settingsJson(Settings settings, SparkConf conf, boolean hasGpu) {
    return String.format(
        Locale.ROOT,
        "{\"endsWorkers\": %b, \"exitCode\": %d, \"timeoutMillis\": %d, \"stallMillis\": %d, \"startCodes\": %s, \"applicationId\": \"%s\"}",
        settings.halts,
        Incident.EXIT_CODE,
        settings.probeTimeout,
        settings.stallTimeout,
        Arrays.toString(CudaCode.numbers(code -> hasGpu && CudaCode.barsAStart(code))),
        StringEscapeUtils.escapeJson(Text.line(conf.get("spark.app.id", ""), 128)));
  }

  void remove() {
    environment.restore();
  }
}
