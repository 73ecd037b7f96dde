package io.gpuguard.config;

import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import org.apache.commons.text.similarity.LevenshteinDistance;
import org.apache.spark.SparkConf;
import scala.Tuple2;

/** The plugin's settings, checked. Times are in milliseconds. Internal to the plugin. */
public final class Settings {
  /**
   * How many incidents make a partition run alone. Every task on a halted executor is in its
   * incident, so one is no reason to suspect a partition.
   */
  public static final int STRIKES_TO_SUSPECT = 2;

  static final List<Setting<?>> ALL = new ArrayList<>();

  private static final Setting<Boolean> ACTION =
      declare(
          Setting.either(
              "action",
              "halt",
              "halt",
              "log",
              "`log` detects and reports, but holds, halts, parks and cancels nothing. It is the default in local mode."));
  private static final Setting<Long> WATCHDOG_INTERVAL =
      declare(
          Setting.time(
              "watchdog.interval",
              "250ms",
              true,
              "Time between background probes. `0` turns them off."));
  private static final Setting<Boolean> VERIFY_RESULTS =
      declare(
          Setting.either(
              "verifyResults",
              "true",
              "true",
              "false",
              "Whether a task's success is reported only after a probe."));
  private static final Setting<Boolean> DRIVER_LOG =
      declare(
          Setting.either(
              "driverLog",
              "true",
              "true",
              "false",
              "Whether the CUDA driver's error log is used to hold a call that fails with a sticky code."));
  private static final Setting<Boolean> PYTHON_ENABLED =
      declare(
          Setting.either(
              "python.enabled",
              "true",
              "true",
              "false",
              "Whether Python workers and other child processes are watched."));
  private static final Setting<Long> PROBE_TIMEOUT =
      declare(
          Setting.time(
              "probe.timeout",
              "2s",
              false,
              "After this long a probe counts as blocked. Also the longest that a starting executor waits for NVML."));
  private static final Setting<Long> HALT_DEADLINE =
      declare(
          Setting.time(
              "halt.deadline",
              "5s",
              false,
              "Longest that a halt takes, a core dump and a drain aside. It also bounds C exit handlers."));
  private static final Setting<Long> DRAIN_TIMEOUT =
      declare(
          Setting.time(
              "drain.timeout",
              "60s",
              true,
              "Longest that a halted executor stays to hand its shuffle files and cached blocks on, and to let tasks finish. `0` turns it off."));
  private static final Setting<Boolean> ADJUST_SPARK_LIMITS =
      declare(
          Setting.either(
              "adjustSparkLimits",
              "true",
              "true",
              "false",
              "Whether halts are kept from spending those of Spark's limits that you have not set."));
  private static final Setting<Integer> MAX_CONSECUTIVE_ERRORS =
      declare(
          Setting.count(
              "maxConsecutiveErrors",
              "100",
              0,
              "Tasks in a row that fail with a non-fatal `CudaException` before a halt. `0` turns it off."));
  private static final Setting<Integer> MAX_INCIDENTS_PER_PARTITION =
      declare(
          Setting.count(
              "maxIncidentsPerPartition",
              "spark.task.maxFailures",
              1,
              "Incidents that one partition may be running in before its job fails."));
  private static final Setting<Long> ISOLATION_MAX_WAIT =
      declare(
          Setting.time(
              "isolation.maxWait",
              "5min",
              true,
              "Longest that a task waits at its start so that a suspect can run alone. `0` turns isolation off."));
  private static final Setting<String> INCIDENT_DIR =
      declare(
          Setting.path(
              "incidentDir",
              "",
              "Directory on any Hadoop file system where the driver writes one file per incident.",
              text -> new org.apache.hadoop.fs.Path(text)));
  private static final Setting<Boolean> QUARANTINE_ENABLED =
      declare(
          Setting.either(
              "quarantine.enabled",
              "true",
              "true",
              "false",
              "Whether a bad GPU is kept from getting tasks."));
  private static final Setting<Boolean> QUARANTINE_SHARED =
      declare(
          Setting.either(
              "quarantine.shared",
              "false",
              "true",
              "false",
              "Whether to obey the quarantines that other applications have left in `incidentDir`. An operator's are always obeyed."));
  private static final Setting<Long> QUARANTINE_TIMEOUT =
      declare(
          Setting.time(
              "quarantine.timeout",
              "1h",
              false,
              "How long a GPU's failures count, and a quarantine by comparison lasts."));
  private static final Setting<Long> QUARANTINE_WAIT =
      declare(
          Setting.time(
              "quarantine.waitForGpu", "5min", false, "How long a job waits for another GPU."));
  private static final Setting<Long> HANG_TIMEOUT =
      declare(
          Setting.time(
              "hang.timeout",
              "0",
              true,
              "A probe blocked this long halts the executor. `0` turns it off."));
  private static final Setting<Long> STALL_TIMEOUT =
      declare(
          Setting.time(
              "stall.timeout",
              "10min",
              true,
              "How long a task on a GPU may show no movement, and a result may wait for a blocked probe. `0` turns both limits off."));
  private static final Setting<Boolean> STALL_ACTION =
      declare(
          Setting.either(
              "stall.action",
              "warn",
              "halt",
              "warn",
              "`halt` also ends the process that is stuck."));
  private static final Setting<Boolean> BARRIER_RETRY =
      declare(
          Setting.either(
              "barrier.retry",
              "true",
              "true",
              "false",
              "Whether a barrier job that returns data to the driver runs again after a GPU fault."));
  private static final Setting<Long> CORE_DUMP_TIMEOUT =
      declare(
          Setting.time(
              "coreDump.timeout", "60s", true, "Longest that the exit waits for a GPU core dump."));
  private static final Setting<String> NATIVE_DIR =
      declare(
          Setting.path(
              "native.dir",
              "",
              "Where the shim is unpacked. Unset, it is the executor's `java.io.tmpdir`.",
              Paths::get));
  private static final Setting<String> TERMINATION_LOG =
      declare(
          Setting.path(
              "terminationLog",
              "/dev/termination-log",
              "Kubernetes' `terminationMessagePath`. Written only if the file exists.",
              Paths::get));

  /** False for {@code action=log}. */
  public final boolean halts;

  public final long watchdogInterval;
  public final boolean verifyResults;
  public final boolean usesDriverLog;
  public final boolean pythonEnabled;
  public final long probeTimeout;

  /** Tasks wait for a sticky code to be confirmed. After this long, it counts as confirmed. */
  public final long confirmTimeout;

  public final long haltDeadline;

  /** The part of the deadline that gathering evidence may take, as may cancelling a job. */
  public final long evidenceTime;

  /** The part of the deadline after which an executor stops waiting for the driver. */
  public final long answerTime;

  /** 0 where nothing drains, as in local mode and under {@code action=log}. */
  public final long drainTimeout;

  public final boolean adjustsSparkLimits;
  public final int maxConsecutiveErrors;
  public final int maxIncidentsPerPartition;

  public final long isolationMaxWait;

  /** With a limit of 1 or 2, the breaker trips before there is a suspect. */
  public final boolean isolates;

  /** Empty if unset. */
  public final String incidentDir;

  public final boolean quarantineEnabled;

  /** True under action=log too, where the plugin says what it would have quarantined. */
  public final boolean judgesGpus;

  /** Whether quarantine is enabled and can work: a local application has no other executor. */
  public final boolean quarantines;

  public final boolean sharesQuarantines;

  /** Whether the application reads operators' quarantines from the incident directory. */
  public final boolean obeysOperators;

  /** On Kubernetes, where a host and an address may mean another GPU at each launch. */
  public final boolean hostsArePods;

  public final long quarantineTimeout;
  public final long waitForGpu;
  public final long hangTimeout;
  public final long stallTimeout;
  public final boolean haltsStalls;
  public final boolean retriesBarriers;
  public final long coreDumpTimeout;
  public final Path nativeDir;
  public final Path terminationLog;

  /** Throws {@link IllegalArgumentException} with the key, the value and what is allowed. */
  public Settings(SparkConf conf) {
    boolean local = conf.get("spark.master", "").matches("local(\\[.*])?");
    halts = read(conf, ACTION, local ? "log" : ACTION.shownDefault);
    watchdogInterval = read(conf, WATCHDOG_INTERVAL);
    verifyResults = read(conf, VERIFY_RESULTS);
    usesDriverLog = read(conf, DRIVER_LOG);
    pythonEnabled = read(conf, PYTHON_ENABLED);
    probeTimeout = read(conf, PROBE_TIMEOUT);
    confirmTimeout = 30 * probeTimeout;
    haltDeadline = read(conf, HALT_DEADLINE);
    evidenceTime = haltDeadline / 5;
    answerTime = haltDeadline * 3 / 5;
    long drain = read(conf, DRAIN_TIMEOUT);
    drainTimeout = halts && !local ? drain : 0;
    adjustsSparkLimits = read(conf, ADJUST_SPARK_LIMITS) && halts;
    maxConsecutiveErrors = read(conf, MAX_CONSECUTIVE_ERRORS);
    maxIncidentsPerPartition =
        read(
            conf,
            MAX_INCIDENTS_PER_PARTITION,
            conf.get(MAX_INCIDENTS_PER_PARTITION.shownDefault, "4"));
    isolationMaxWait = read(conf, ISOLATION_MAX_WAIT);
    isolates = halts && isolationMaxWait > 0 && maxIncidentsPerPartition > STRIKES_TO_SUSPECT;
    incidentDir = read(conf, INCIDENT_DIR);
    quarantineEnabled = read(conf, QUARANTINE_ENABLED);
    quarantines = halts && quarantineEnabled && !local;
    boolean shared = read(conf, QUARANTINE_SHARED);
    if (shared && incidentDir.isEmpty()) {
      throw new IllegalArgumentException(
          Setting.PREFIX
              + QUARANTINE_SHARED.name
              + " is true, so "
              + Setting.PREFIX
              + INCIDENT_DIR.name
              + " must be set");
    }
    judgesGpus = halts ? quarantines : quarantineEnabled;
    sharesQuarantines = shared && quarantines;
    obeysOperators = quarantines && !incidentDir.isEmpty();
    hostsArePods = conf.get("spark.master", "").startsWith("k8s");
    quarantineTimeout = read(conf, QUARANTINE_TIMEOUT);
    waitForGpu = read(conf, QUARANTINE_WAIT);
    hangTimeout = read(conf, HANG_TIMEOUT);
    stallTimeout = read(conf, STALL_TIMEOUT);
    haltsStalls = read(conf, STALL_ACTION) && halts;
    retriesBarriers = read(conf, BARRIER_RETRY) && halts;
    coreDumpTimeout = read(conf, CORE_DUMP_TIMEOUT);
    String directory = read(conf, NATIVE_DIR);
    nativeDir = Paths.get(directory.isEmpty() ? System.getProperty("java.io.tmpdir") : directory);
    terminationLog = Paths.get(read(conf, TERMINATION_LOG));
  }

  /** One warning for each key under our prefix, in any letter case, that is not a setting. */
  public static List<String> unknownKeyWarnings(SparkConf conf) {
    List<String> warnings = new ArrayList<>();
    for (Tuple2<String, String> entry : conf.getAll()) {
      String key = entry._1();
      if (key.regionMatches(true, 0, Setting.PREFIX, 0, Setting.PREFIX.length())) {
        String nearest =
            Setting.PREFIX
                + Collections.min(ALL, Comparator.comparing(setting -> distance(key, setting)))
                    .name;
        if (!nearest.equals(key)) {
          warnings.add(
              key + " is not a setting and has no effect. The nearest is " + nearest + ".");
        }
      }
    }
    return warnings;
  }

  private static int distance(String key, Setting<?> setting) {
    return LevenshteinDistance.getDefaultInstance()
        .apply(
            key.toLowerCase(Locale.ROOT), (Setting.PREFIX + setting.name).toLowerCase(Locale.ROOT));
  }

  private static <T> Setting<T> declare(Setting<T> setting) {
    ALL.add(setting);
    return setting;
  }

  private static <T> T read(SparkConf conf, Setting<T> setting) {
    return read(conf, setting, setting.shownDefault);
  }

  private static <T> T read(SparkConf conf, Setting<T> setting, String fallback) {
    return setting.parse(conf.get(Setting.PREFIX + setting.name, fallback));
  }
}
