package io.gpuguard.config;

import java.nio.file.Path;
import java.nio.file.Paths;
import org.apache.spark.SparkConf;

/**
 * The plugin's settings, checked. Times are in milliseconds. Internal to the plugin.
 *
 * <p>Each setting is declared where it is read, in the order of the table in docs/reference.md.
 */
public final class Settings extends SettingReader {
  /**
   * How many incidents make a partition run alone. Every task on a halted executor is in its
   * incident, so one is no reason to suspect a partition.
   */
  public static final int STRIKES_TO_SUSPECT = 2;

  private final boolean isLocal = sparkSetting("spark.master", "").matches("local(\\[.*])?");

  /** On Kubernetes, where a host and an address may mean another GPU at each launch. */
  public final boolean hostsArePods = sparkSetting("spark.master", "").startsWith("k8s");

  /** False for {@code action=log}. */
  public final boolean halts =
      either(
          "action",
          isLocal ? "log" : "halt",
          "halt",
          "log",
          "`log` detects and reports, but holds, halts, parks and cancels nothing. It is the default in local mode.");

  public String action() {
    return halts ? "halt" : "log";
  }

  public final long watchdogInterval =
      time(
          "watchdog.interval",
          "250ms",
          true,
          "Time between background probes. `0` turns them off.");
  public final boolean verifyResults =
      flag("verifyResults", "true", "Whether a task's success is reported only after a probe.");
  public final boolean usesDriverLog =
      flag(
          "driverLog",
          "true",
          "Whether the CUDA driver's error log is used to hold a call that fails with a sticky code.");
  public final boolean pythonEnabled =
      flag(
          "python.enabled",
          "true",
          "Whether Python workers and other child processes are watched.");
  public final long probeTimeout =
      time(
          "probe.timeout",
          "2s",
          false,
          "After this long a probe counts as blocked. Also the longest that a starting executor waits for NVML.");

  /** Tasks wait for a sticky code to be confirmed. After this long, it counts as confirmed. */
  public final long confirmTimeout = 30 * probeTimeout;

  public final long haltDeadline =
      time(
          "halt.deadline",
          "5s",
          false,
          "Longest that a halt takes, a core dump and a drain aside. It also bounds C exit handlers.");

  /** The part of the deadline that gathering evidence may take, as may cancelling a job. */
  public final long evidenceTime = haltDeadline / 5;

  /** The part of the deadline after which an executor stops waiting for the driver. */
  public final long answerTime = haltDeadline * 3 / 5;

  private final long drainTimeoutAsSet =
      time(
          "drain.timeout",
          "60s",
          true,
          "Longest that a halted executor stays to hand its shuffle files and cached blocks on, and to let tasks finish. `0` turns it off.");

  /** 0 where nothing drains, as in local mode and under {@code action=log}. */
  public final long drainTimeout = halts && !isLocal ? drainTimeoutAsSet : 0;

  public final boolean adjustsSparkLimits =
      flag(
              "adjustSparkLimits",
              "true",
              "Whether halts are kept from spending those of Spark's limits that you have not set.")
          && halts;
  public final int maxConsecutiveErrors =
      count(
          "maxConsecutiveErrors",
          "100",
          0,
          "Tasks in a row that fail with a non-fatal `CudaException` before a halt. `0` turns it off.");
  public final int maxIncidentsPerPartition =
      count(
          "maxIncidentsPerPartition",
          sparkSetting("spark.task.maxFailures", "4"),
          1,
          "Incidents that one partition may be running in before its job fails. Its default is `spark.task.maxFailures`.");
  public final long isolationMaxWait =
      time(
          "isolation.maxWait",
          "5min",
          true,
          "Longest that a task waits at its start so that a suspect can run alone. `0` turns isolation off.");

  /** With a limit of 1 or 2, the breaker trips before there is a suspect. */
  public final boolean isolates =
      halts && isolationMaxWait > 0 && maxIncidentsPerPartition > STRIKES_TO_SUSPECT;

  /** Empty if unset. */
  public final String incidentDir =
      path(
          "incidentDir",
          "",
          "Directory on any Hadoop file system where the driver writes one file per incident.",
          text -> new org.apache.hadoop.fs.Path(text));

  public final boolean quarantineEnabled =
      flag("quarantine.enabled", "true", "Whether a bad GPU is kept from getting tasks.");

  /** Whether quarantine is enabled and can work: a local application has no other executor. */
  public final boolean quarantines = halts && quarantineEnabled && !isLocal;

  /** True under action=log too, where the plugin says what it would have quarantined. */
  public final boolean judgesGpus = halts ? quarantines : quarantineEnabled;

  /** Whether the application reads operators' quarantines from the incident directory. */
  public final boolean obeysOperators = quarantines && !incidentDir.isEmpty();

  private final boolean sharesAsSet =
      flag(
          "quarantine.shared",
          "false",
          "Whether to obey the quarantines that other applications have left in `incidentDir`. An operator's are always obeyed.");
  public final boolean sharesQuarantines = sharesAsSet && quarantines;
  public final long quarantineTimeout =
      time(
          "quarantine.timeout",
          "1h",
          false,
          "How long a GPU's failures count, and the usual length of a first quarantine by comparison.");
  public final long waitForGpu =
      time("quarantine.waitForGpu", "5min", false, "How long a job waits for another GPU.");
  public final long hangTimeout =
      time(
          "hang.timeout",
          "0",
          true,
          "A probe blocked this long halts the executor. `0` turns it off.");
  public final long stallTimeout =
      time(
          "stall.timeout",
          "10min",
          true,
          "How long a task on a GPU may show no movement, and a result may wait for a blocked probe. `0` turns both limits off.");
  public final boolean haltsStalls =
      either("stall.action", "warn", "halt", "warn", "`halt` also ends the process that is stuck.")
          && halts;
  public final boolean retriesBarriers =
      flag(
              "barrier.retry",
              "true",
              "Whether a barrier job that returns data to the driver runs again after a GPU fault.")
          && halts;
  public final long coreDumpTimeout =
      time("coreDump.timeout", "60s", true, "Longest that the exit waits for a GPU core dump.");
  private final String nativeDirAsSet =
      path(
          "native.dir",
          "",
          "Where the shim is unpacked. Unset, it is the executor's `java.io.tmpdir`.",
          Paths::get);
  public final Path nativeDir =
      Paths.get(nativeDirAsSet.isEmpty() ? System.getProperty("java.io.tmpdir") : nativeDirAsSet);
  public final Path terminationLog =
      Paths.get(
          path(
              "terminationLog",
              "/dev/termination-log",
              "Kubernetes' `terminationMessagePath`. Written only if the file exists.",
              Paths::get));

  /** Throws {@link IllegalArgumentException} with the key, the value and what is allowed. */
  public Settings(SparkConf conf) {
    super(conf);
    if (sharesAsSet && incidentDir.isEmpty()) {
      throw new IllegalArgumentException(
          PREFIX + "quarantine.shared is true, so " + PREFIX + "incidentDir must be set");
    }
  }
}
