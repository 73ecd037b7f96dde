package io.gpuguard.executor.python;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.gpuguard.config.Settings;
import io.gpuguard.executor.evidence.WorkerFault;
import io.gpuguard.incident.Json;
import io.gpuguard.incident.Text;
import io.gpuguard.protocol.ExecutorStatus.PythonCoverage;
import io.gpuguard.support.Optionally;
import io.gpuguard.support.Threads;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.util.function.Consumer;
import org.apache.commons.io.FileUtils;
import org.apache.spark.SparkConf;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Has this executor's Python workers probe themselves, and passes on what they find. */
public final class PythonWorkers {
  private static final Logger LOG = LoggerFactory.getLogger(PythonWorkers.class);

  /** A worker that has a context says so at most this often. */
  private static final long ALIVE_MILLIS = 5000;

  private final Consumer<WorkerFault> onFault;
  private final Optionally reading = new Optionally("could not read a Python worker's message");
  private volatile @Nullable WorkerModule module;
  private volatile PythonCoverage coverage = PythonCoverage.UNPROBED;

  private volatile long spokeAt = Long.MIN_VALUE;

  public PythonWorkers(Consumer<WorkerFault> onFault) {
    this.onFault = onFault;
  }

  /** Returns a sentence for the executor's start line. */
  public String start(Settings settings, SparkConf conf, boolean hasShim, boolean hasGpu) {
    if (!settings.pythonEnabled || !hasShim) {
      return unprobed(hasShim ? "spark.gpuGuard.python.enabled is false" : "that needs the shim");
    }
    try {
      module = new WorkerModule(settings, conf, hasGpu);
      coverage = PythonCoverage.NO_WORKER;
      return "Python workers will probe themselves";
    } catch (IOException | IllegalAccessException | RuntimeException | LinkageError e) {
      return unprobed(e.toString());
    }
  }

  private static String unprobed(String why) {
    return "Python workers are NOT probed: " + Text.line(why, 512);
  }

  public PythonCoverage coverage() {
    return coverage;
  }

  /** Whether a worker has said that it has a context, dead or alive, or why it has none. */
  public boolean hasSpokenSince(long time) {
    return spokeAt >= time - ALIVE_MILLIS;
  }

  /** Returns once every message so far has been dealt with, by this thread or another. */
  public synchronized void readMessages() {
    WorkerModule installed = module;
    File[] messages = installed == null ? null : installed.inbox.listFiles();
    for (File message : messages == null ? new File[0] : messages) {
      // A name that begins with a dot is still being written.
      if (!message.getName().startsWith(".")) {
        reading.run(() -> read(message));
      }
    }
  }

  private void read(File message) throws IOException {
    String text = FileUtils.readFileToString(message, UTF_8);
    Files.delete(message.toPath());
    if (message.getName().endsWith(".alive")) {
      spokeAt = Threads.now();
    } else if (message.getName().endsWith(".fault")) {
      spokeAt = Threads.now();
      onFault.accept(Json.MAPPER.readValue(text, WorkerFault.class));
    } else if (message.getName().endsWith(".probed") && coverage == PythonCoverage.NO_WORKER) {
      coverage = PythonCoverage.PROBED;
      LOG.info("spark-gpu-guard is on in this executor's Python workers.");
    } else if (message.getName().endsWith(".unprobed") && coverage != PythonCoverage.UNPROBED) {
      coverage = PythonCoverage.UNPROBED;
      LOG.warn("spark-gpu-guard: {}", unprobed(text));
    }
  }

  public void stop() {
    WorkerModule installed = module;
    module = null;
    if (installed != null) {
      installed.remove();
    }
  }
}
