package io.gpuguard.driver;

import io.gpuguard.config.Settings;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.SparkConf;
import org.jspecify.annotations.Nullable;

/** Limits of Spark's that a halt still counts against, and their remedies. */
final class SparkLimits {
  private static final String PLUGIN = "io.gpuguard.GpuGuardPlugin";
  private static final String SHUFFLE_REMEDY =
      "Raise spark.stage.maxConsecutiveAttempts, or use an external shuffle service.";
  private static final String COMMIT_REMEDY = "Upgrade to Spark 3.4.4, 3.5.2 or later.";

  private final SparkConf conf;
  private final String version;
  private final boolean before35;

  SparkLimits(SparkConf conf, String version) {
    this.conf = conf;
    this.version = version;
    this.before35 = version.matches("3\\.[0-4]\\..*");
  }

  /** Those that this application's settings make likely to bite. */
  List<String> warnings(Settings settings) {
    List<String> warnings = new ArrayList<>();
    if (!settings.halts) {
      return warnings;
    }
    String budget = budgetAdvice();
    boolean raised =
        conf.contains("spark.yarn.max.executor.failures")
            || (!before35 && conf.contains("spark.executor.maxNumFailures"));
    if (budget != null && !raised) {
      warnings.add(budget);
    }
    if (settings.maxIncidentsPerPartition > conf.getInt("spark.stage.maxConsecutiveAttempts", 4)
        && !conf.getBoolean("spark.shuffle.service.enabled", false)) {
      warnings.add(
          "Each halt loses shuffle files, so Spark may abort a stage for fetch failures before a"
              + " partition reaches spark.gpuGuard.maxIncidentsPerPartition. "
              + SHUFFLE_REMEDY);
    }
    if (version.matches("3\\.(4\\.[0-3]|5\\.[01])(\\D.*)?")) {
      warnings.add(
          "Spark "
              + version
              + " aborts a stage if an executor is lost just after a task has"
              + " committed its files (SPARK-48292), and a halt can cause that. "
              + COMMIT_REMEDY);
    }
    if (conf.getBoolean("spark.excludeOnFailure.enabled", false) && !settings.quarantineEnabled) {
      warnings.add(
          "spark.excludeOnFailure never sees the tasks that a halt spares, so nothing keeps tasks"
              + " off a bad GPU. Turn spark.gpuGuard.quarantine.enabled back on.");
    }
    if (settings.quarantineEnabled
        && conf.contains("spark.executor.decommission.forceKillTimeout")) {
      warnings.add(
          "spark.executor.decommission.forceKillTimeout kills parked executors, which frees their"
              + " GPU for another launch. Unset it, or set it above spark.gpuGuard.quarantine.timeout.");
    }
    if (conf.getBoolean("spark.shuffle.push.enabled", false)) {
      warnings.add(
          "Push-based shuffle sends a map task's output on before the task is verified, so one that"
              + " swallows a CUDA error can leave garbage in a merged block. Turn"
              + " spark.shuffle.push.enabled off, or let such errors fail the task.");
    }
    String plugins =
        conf.get("spark.plugins.defaultList", "") + "," + conf.get("spark.plugins", "");
    if (!plugins.replaceFirst("^[\\s,]+", "").startsWith(PLUGIN)) {
      warnings.add(
          "A plugin that comes earlier can exit on a bad GPU before this one has parked the"
              + " executor. Put "
              + PLUGIN
              + " first in spark.plugins.");
    }
    return warnings;
  }

  /** For the end of an application that had halts. Empty where there is no budget. */
  String budgetReminder() {
    String advice = budgetAdvice();
    return advice == null
        ? ""
        : "\nIf Spark ended this application for too many executor failures: " + advice;
  }

  private @Nullable String budgetAdvice() {
    String master = conf.get("spark.master", "");
    if (!master.equals("yarn") && !(master.startsWith("k8s") && !before35)) {
      return null;
    }
    String max = before35 ? "spark.yarn.max.executor.failures" : "spark.executor.maxNumFailures";
    String interval =
        before35
            ? "spark.yarn.executor.failuresValidityInterval"
            : "spark.executor.failuresValidityInterval";
    return "Each halt counts toward "
        + max
        + " (by default twice the executors, at least 3), which ends the"
        + " application. Raise it, say to 100, and set "
        + interval
        + "=1h so that failures expire.";
  }

  /** Reads Spark's words for a failed job, only to choose what advice to log. */
  static String explain(String failure) {
    if (failure.contains("barrier")) {
      return "Spark fails a barrier stage for any lost executor, whatever the cause. Run the job again.";
    } else if (failure.contains("FetchFailed")
        || failure.contains("maximum allowable number of times")) {
      return "Halts lost its shuffle files too often. " + SHUFFLE_REMEDY;
    } else if (failure.contains("Authorized committer")) {
      return "A task had committed its files just before the halt (SPARK-48292). " + COMMIT_REMEDY;
    }
    return "The two may be unrelated.";
  }
}
