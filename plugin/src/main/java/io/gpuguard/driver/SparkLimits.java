package io.gpuguard.driver;

import io.gpuguard.config.Settings;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.apache.commons.lang3.StringUtils;
import org.apache.spark.SparkConf;
import org.jspecify.annotations.Nullable;

/**
 * Knows which of Spark's failure limits the plugin adjusts and which a halt still counts against,
 * and words the advice about them.
 */
public final class SparkLimits {
  static final String STAGE_ATTEMPTS = "spark.stage.maxConsecutiveAttempts";

  private static final String PLUGIN = "io.gpuguard.GpuGuardPlugin";
  private static final String SHUFFLE_REMEDY =
      "Leave the drain on, raise "
          + STAGE_ATTEMPTS
          + " or leave it to spark.gpuGuard.adjustSparkLimits, or use an external shuffle service.";
  private static final String COORDINATION = "spark.hadoop.outputCommitCoordination.enabled";
  private static final int ROOM_FOR_HALTS = 100;

  /** The no-progress limit ends a job at this many times the limit on a partition's incidents. */
  private static final int LIMITS_IN_ONE_BAD_JOB = 5;

  /** What halts do to the limit on executor failures. */
  enum Budget {
    /** Spark has no such limit here, or nothing halts. */
    UNTOUCHED,
    SPENT,
    EXEMPT_PODS,
    RAISED_AT_EACH_HALT,
    /**
     * In YARN's client mode the application master counts the failures, in another process, and
     * reads the limit only once.
     */
    RAISED_AT_START
  }

  final boolean adjustsStageAttempts;
  final Budget budget;
  final String budgetKey;
  private final SparkConf conf;
  private final String version;
  private final Settings settings;
  private final boolean before35;

  public SparkLimits(SparkConf conf, String version, Settings settings) {
    this.conf = conf;
    this.version = version;
    this.settings = settings;
    before35 = version.matches("3\\.[0-4]\\..*");
    budgetKey = before35 ? "spark.yarn.max.executor.failures" : "spark.executor.maxNumFailures";
    adjustsStageAttempts = settings.adjustsSparkLimits && !conf.contains(STAGE_ATTEMPTS);
    budget = budget();
  }

  private Budget budget() {
    boolean yarn = conf.get("spark.master", "").equals("yarn");
    boolean countsPods =
        settings.hostsArePods
            && !before35
            && !conf.get("spark.kubernetes.allocation.pods.allocator", "").equals("statefulset");
    if (!settings.halts || !(yarn || countsPods)) {
      return Budget.UNTOUCHED;
    } else if (!settings.adjustsSparkLimits || usersBudget() != null) {
      return Budget.SPENT;
    } else if (countsPods) {
      return Budget.EXEMPT_PODS;
    } else if (conf.get("spark.submit.deployMode", "").equals("cluster")) {
      // Where failures expire, a limit that only grew would let a crash loop run for ever.
      return conf.contains(intervalKey()) ? Budget.SPENT : Budget.RAISED_AT_EACH_HALT;
    }
    return asksForAGpu() ? Budget.RAISED_AT_START : Budget.SPENT;
  }

  private @Nullable String usersBudget() {
    return conf.get(budgetKey, conf.get("spark.yarn.max.executor.failures", null));
  }

  private String intervalKey() {
    return "spark" + (before35 ? ".yarn" : "") + ".executor.failuresValidityInterval";
  }

  public boolean asksForAGpu() {
    String resource = conf.get("spark.rapids.gpu.resourceName", "gpu");
    return !conf.get("spark.executor.resource." + resource + ".amount", "0").trim().equals("0")
        || plugins().contains("com.nvidia.spark.SQLPlugin");
  }

  private String plugins() {
    return conf.get("spark.plugins.defaultList", "") + "," + conf.get("spark.plugins", "");
  }

  /** Changes the one limit that can't be changed later, and returns what to log of that. */
  public List<String> raiseAtStart() {
    if (budget != Budget.RAISED_AT_START) {
      return Collections.emptyList();
    }
    long executors =
        conf.getBoolean("spark.dynamicAllocation.enabled", false)
            ? conf.getInt("spark.dynamicAllocation.maxExecutors", Integer.MAX_VALUE)
            : conf.getInt("spark.executor.instances", 0);
    long sparks = Math.max(3, 2 * executors);
    if (sparks + ROOM_FOR_HALTS > Integer.MAX_VALUE) {
      return Collections.emptyList();
    }
    conf.set(budgetKey, Long.toString(sparks + ROOM_FOR_HALTS));
    return Collections.singletonList(
        "spark.gpuGuard.adjustSparkLimits: "
            + budgetKey
            + " is raised from "
            + sparks
            + " to "
            + conf.get(budgetKey)
            + ", because each halt counts toward it.");
  }

  /**
   * Returns a warning for each limit that halts are likely to reach under this application's
   * settings.
   */
  public List<String> warnings() {
    List<String> warnings = new ArrayList<>();
    if (!settings.halts) {
      return warnings;
    }
    String users = usersBudget();
    if (budget == Budget.SPENT
        && (users == null
            || Long.parseLong(users.trim())
                < (long) LIMITS_IN_ONE_BAD_JOB * settings.maxIncidentsPerPartition)) {
      warnings.add(budgetAdvice());
    }
    if (!adjustsStageAttempts
        && settings.maxIncidentsPerPartition >= conf.getInt(STAGE_ATTEMPTS, 4)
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
              + " committed its files (SPARK-48292), and a halt can cause that. Upgrade to Spark 3.4.4, 3.5.2 or later.");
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
    warnings.addAll(uncheckedWaysOut());
    if (!plugins().replaceFirst("^[\\s,]+", "").startsWith(PLUGIN)) {
      warnings.add(
          "A plugin that comes earlier can exit on a bad GPU before this one has parked the"
              + " executor. Put "
              + PLUGIN
              + " first in spark.plugins.");
    }
    return warnings;
  }

  private List<String> uncheckedWaysOut() {
    List<String> warnings = new ArrayList<>();
    String early =
        " sends a map task's output on before the task is verified, so one that swallows a CUDA error can leave wrong data there. ";
    String remedy = "call GpuGuard.verify() before such a task gives each batch of rows.";
    if (conf.getBoolean("spark.shuffle.push.enabled", false)) {
      warnings.add(
          "Push-based shuffle" + early + "Turn spark.shuffle.push.enabled off, or " + remedy);
    }
    if (StringUtils.containsIgnoreCase(conf.get("spark.shuffle.manager", ""), "celeborn")) {
      warnings.add("Celeborn" + early + "Let such errors fail the task, or " + remedy);
    }
    if (conf.get(COORDINATION, "").trim().equalsIgnoreCase("false")) {
      warnings.add(
          COORDINATION + " is false, so a task's files are committed unverified. Unset it.");
    }
    return warnings;
  }

  /**
   * Returns a reminder to log when an application that had halts ends. Empty unless halts count
   * against its limit on executor failures.
   */
  public String budgetReminder() {
    return budget == Budget.SPENT || budget == Budget.RAISED_AT_START
        ? "\nIf Spark ended this application for too many executor failures: " + budgetAdvice()
        : "";
  }

  private String budgetAdvice() {
    return "Each halt counts toward "
        + budgetKey
        + " (by default twice the executors, at least 3), which ends the"
        + " application. Raise it, say to 100, and set "
        + intervalKey()
        + "=1h so that failures expire.";
  }
}
