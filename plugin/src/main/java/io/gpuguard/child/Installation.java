package io.gpuguard.child;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;

import io.gpuguard.config.Settings;
import io.gpuguard.device.CudaCode;
import io.gpuguard.record.Text;
import io.gpuguard.shim.Shim;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import org.apache.commons.io.FileUtils;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.apache.commons.text.StringEscapeUtils;
import org.apache.spark.SparkConf;
import org.jspecify.annotations.Nullable;

/**
 * Has CUDA load the shim in this JVM and in every process under it, and puts the plugin's Python
 * where every worker will run it. That goes by PYTHONPATH, and not by spark.python.daemon.module,
 * which spark-rapids refuses to share.
 */
final class Installation {
  /** The files of python/ in the repository, as the jar has them. */
  static final String EXECUTORS_PYTHON =
      "sitecustomize gpu_guard_start gpu_guard_hooks gpu_guard_rows gpu_guard_streams inside_a_process";

  static final String PACKAGE =
      "__init__ _batch_size _child _columns _cuda _dataframe _failures _findings _frames _model _model_files"
          + " _search _server _task _watcher _wire";

  private static final String PATH = "PYTHONPATH";
  private static final String INJECTION = "CUDA_INJECTION64_PATH";

  private final File home;

  /**
   * False if a profiler has taken the CUDA driver's hook. Images set the variable to "none" to mean
   * that none has.
   */
  final boolean isInjected = StringUtils.defaultString(System.getenv(INJECTION)).matches("|none");

  private final Settings settings;
  private final Shim shim;

  /** Spark gives each Python worker this map, and Java has no public way to change it. */
  private final Map<String, String> javasVariables;

  private final Map<String, @Nullable String> variablesBefore = new HashMap<>();

  @SuppressWarnings("unchecked")
  Installation(Settings settings, Shim shim, File home) throws IllegalAccessException {
    this.settings = settings;
    this.home = home;
    this.shim = shim;
    javasVariables = (Map<String, String>) FieldUtils.readField(System.getenv(), "m", true);
  }

  /** The JVM needs this too, to hear of its own first CUDA call. */
  void inject() throws IOException {
    Path library = home.toPath().resolve("libgpuguard.so");
    FileUtils.copyInputStreamToFile(Shim.library(), library.toFile());
    if (!library.toFile().setExecutable(true) || !Files.isExecutable(library)) {
      // The operator has made sure that native.dir is not mounted noexec. It is not the first
      // choice, because a halt leaves its files there.
      Path usable =
          Files.createTempDirectory(settings.nativeDir, "gpuguard").resolve(library.getFileName());
      Files.createSymbolicLink(library, Files.move(library, usable).toAbsolutePath());
    }
    if (isInjected) {
      setVariable(INJECTION, library.toString());
    }
  }

  /** Processes are watched for as long as the calling thread lives. */
  void makeRecords(SparkConf conf, boolean hasAGpu) throws IOException {
    // Real zeros, so that the disk space is there when a process writes to its mapping.
    Files.write(home.toPath().resolve("records"), new byte[shim.records.size()]);
    Files.setLastModifiedTime(
        Files.createFile(home.toPath().resolve("unwatched")), FileTime.fromMillis(1000));
    Files.write(
        home.toPath().resolve("settings.json"), settingsJson(conf, hasAGpu).getBytes(UTF_8));
    for (String module : StringUtils.split(EXECUTORS_PYTHON)) {
      FileUtils.copyInputStreamToFile(
          Installation.class.getResourceAsStream(module + ".py"), new File(home, module + ".py"));
    }
    for (String module : StringUtils.split(PACKAGE)) {
      String file = "/gpu_guard/" + module + ".py";
      FileUtils.copyInputStreamToFile(
          Installation.class.getResourceAsStream(file), new File(home, file));
    }
    if (!shim.records.open(
        home.getPath(),
        settings.watchdogInterval,
        settings.probeTimeout,
        settings.confirmTimeout,
        settings.halts,
        settings.usesDriverLog)) {
      throw new IOException("the file " + home + "/records can't be mapped");
    }
    setVariable("SPARK_GPU_GUARD_HOME", home.getPath());
  }

  void hookPython(SparkConf conf) throws IOException {
    // Spark puts this setting ahead of the executor's own PYTHONPATH.
    for (String entry : StringUtils.split(conf.get("spark.executorEnv." + PATH, ""), ':')) {
      if (new File(entry, "sitecustomize.py").exists()) {
        throw new IOException(new File(entry, "sitecustomize.py") + " hides the plugin's");
      }
    }
    String before = System.getenv(PATH);
    setVariable(PATH, home.getPath() + (before == null ? "" : ":" + before));
  }

  /** A process that can't make its record sets this file's time. */
  boolean someProcessIsUnwatched() {
    return new File(home, "unwatched").lastModified() != 1000
        || !new File(home, "records").exists();
  }

  /** From then on, Python probes a child before it kills one. */
  void noteThatTheDriverHasNoLog() throws IOException {
    FileUtils.touch(new File(home, "no-log"));
  }

  /** By hand, because the JSON mapper would double what the plugin adds to an executor's start. */
  private String settingsJson(SparkConf conf, boolean hasAGpu) {
    String names =
        Arrays.stream(CudaCode.values())
            .map(code -> "\"" + code.number + "\": \"" + code.cudaName + "\"")
            .collect(joining(", "));
    return String.format(
        Locale.ROOT,
        "{\"hasAGpu\": %b, \"timeoutMillis\": %d,  \"applicationId\": \"%s\", \"codeNames\": {%s}}",
        hasAGpu,
        settings.probeTimeout,
        StringEscapeUtils.escapeJson(Text.line(conf.get("spark.app.id", ""), 128)),
        names);
  }

  /** For native code in this JVM, and for every process that it starts. */
  private void setVariable(String name, String value) {
    variablesBefore.put(name, System.getenv(name));
    change(name, value);
  }

  /** In local mode the JVM outlives the application. */
  void restoreVariables() {
    variablesBefore.forEach(this::change);
  }

  private void change(String name, @Nullable String value) {
    shim.setVariable(value == null ? name : name + "=" + value);
    if (value == null) {
      javasVariables.remove(name);
    } else {
      javasVariables.put(name, value);
    }
  }
}
