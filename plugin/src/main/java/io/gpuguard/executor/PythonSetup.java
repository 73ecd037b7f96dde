package io.gpuguard.executor;

import io.gpuguard.config.Settings;
import io.gpuguard.device.GpuIdentity;
import io.gpuguard.protocol.ExecutorStatus.PythonCoverage;
import io.gpuguard.record.Text;
import io.gpuguard.shim.Watchers;
import io.gpuguard.spark.ExecutorHome;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.support.BestEffort;
import java.io.File;
import java.io.IOException;
import org.apache.spark.SparkConf;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Installs the watch on this executor's child processes, and knows how far it works. */
final class PythonSetup {
  private static final Logger LOG = LoggerFactory.getLogger(PythonSetup.class);

  private final Settings settings;
  private final Features features;
  private final GpuIdentity identity;
  private final BestEffort noting =
      new BestEffort("could not tell Python workers that a GPU is in use");
  volatile @Nullable WorkerInstallation module;
  volatile @Nullable Watchers watchers;
  private volatile PythonCoverage coverage = PythonCoverage.UNPROBED;
  private volatile @Nullable String whyUnprobed;
  private boolean gpuInUse;

  PythonSetup(Settings settings, Features features, GpuIdentity identity) {
    this.settings = settings;
    this.features = features;
    this.identity = identity;
  }

  /** Returns a sentence for the executor's start line. */
  String start(SparkConf conf, @Nullable Watchers shim) {
    if (shim == null) {
      return unprobed("that needs the shim");
    }
    try {
      File home = features.get(Feature.PYTHON, () -> ExecutorHome.scratchDirectory());
      if (home == null) {
        return unprobed("it has no directory");
      }
      WorkerInstallation installed = new WorkerInstallation(settings, shim, home);
      module = installed;
      if (!settings.pythonEnabled) {
        return unprobed("spark.gpuGuard.python.enabled is false");
      }
      installed.watchChildren();
      shim.configure(home.getPath());
      watchers = shim;
      installed.hookPython(conf, identity.isAssigned());
      noteGpuInUse();
      coverage = PythonCoverage.NO_WORKER;
      return "Python workers will probe themselves";
    } catch (IOException | IllegalAccessException | RuntimeException | LinkageError e) {
      return unprobed(e.toString());
    }
  }

  private String unprobed(String why) {
    coverage = PythonCoverage.UNPROBED;
    whyUnprobed = Text.line(why, 512);
    return "Python workers are NOT probed: " + whyUnprobed;
  }

  synchronized void noteGpuInUse() {
    WorkerInstallation installed = module;
    if (installed != null && !gpuInUse && identity.usesGpu()) {
      gpuInUse = true;
      noting.run(installed::noteGpuInUse);
    }
  }

  /** Whether the CUDA driver will call the shim as it starts, in this JVM too. */
  boolean isInjected() {
    WorkerInstallation installed = module;
    return installed != null && installed.isInjected;
  }

  /** A worker has said that it runs the plugin's Python. */
  void noteProbed() {
    if (coverage == PythonCoverage.NO_WORKER) {
      coverage = PythonCoverage.PROBED;
      LOG.info("spark-gpu-guard is on in this executor's Python workers.");
    }
  }

  void noteUnprobed(String why) {
    if (coverage != PythonCoverage.UNPROBED) {
      LOG.warn("spark-gpu-guard: {}", unprobed(why));
    }
  }

  PythonCoverage coverage() {
    return coverage;
  }

  @Nullable String whyUnprobed() {
    return whyUnprobed;
  }

  void stop() {
    WorkerInstallation installed = module;
    module = null;
    if (installed != null) {
      installed.remove();
    }
  }
}
