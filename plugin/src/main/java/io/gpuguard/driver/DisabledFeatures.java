package io.gpuguard.driver;

import static java.util.stream.Collectors.joining;

import io.gpuguard.config.Settings;
import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.record.Text;
import io.gpuguard.record.Version;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * Says which features are off and why, in the driver's log, which is the only log that a notebook's
 * user sees.
 */
public final class DisabledFeatures {
  private final Map<String, String> off = new LinkedHashMap<>();
  private final String action;
  private final Set<String> warned = ConcurrentHashMap.newKeySet();
  private final Features features;

  public DisabledFeatures(Settings settings, Features features) {
    this.features = features;
    action = settings.action();
    if (settings.halts) {
      note(Feature.DRAIN.phrase, settings.drainTimeout > 0, "drain.timeout=0");
      note(Feature.BARRIER_RETRY.phrase, settings.retriesBarriers, "barrier.retry=false");
      note(Feature.LIMITS.phrase, settings.adjustsSparkLimits, "adjustSparkLimits=false");
    } else {
      note(
          "everything that acts on a fault: halts, the drain, isolation, parking and the breaker",
          false,
          "action=log");
    }
    note("the watchdog", settings.watchdogInterval > 0, "watchdog.interval=0");
    note("the check of results", settings.verifyResults, "verifyResults=false");
    note("the CUDA driver's error log", settings.usesDriverLog, "driverLog=false");
    note("quarantine", settings.quarantineEnabled, "quarantine.enabled=false");
    note("isolation", settings.isolationMaxWait > 0, "isolation.maxWait=0");
    note(
        "isolation",
        settings.maxIncidentsPerPartition > Settings.STRIKES_TO_SUSPECT,
        "maxIncidentsPerPartition, which follows spark.task.maxFailures, is "
            + settings.maxIncidentsPerPartition
            + ", and isolation needs "
            + (Settings.STRIKES_TO_SUSPECT + 1));

    note(Feature.PYTHON.phrase, settings.pythonEnabled, "python.enabled=false");

    note(Feature.STALLS.phrase, settings.stallTimeout > 0, "stall.timeout=0");
  }

  private void note(String what, boolean isOn, String setting) {
    if (!isOn) {
      off.putIfAbsent(what, "spark.gpuGuard." + setting);
    }
  }

  /** The start-up line. Making it has every feature find out whether it can work on this Spark. */
  public String line() {
    features.checkAll();
    Map<String, String> all = off();
    return "spark-gpu-guard "
        + Version.NUMBER
        + " is on, with action="
        + action
        + ". Off: "
        + (all.isEmpty() ? "nothing" : list(all))
        + ".";
  }

  private Map<String, String> off() {
    Map<String, String> all = new LinkedHashMap<>(off);
    features.off().forEach(all::putIfAbsent);
    return all;
  }

  /** Null unless the executor lacks a feature that has not been warned of yet. */
  public @Nullable String newlyOff(ExecutorStatus status) {
    Map<String, String> news = new LinkedHashMap<>(status.off);
    news.keySet().removeIf(what -> off().containsKey(what) || !warned.add(what));
    return news.isEmpty()
        ? null
        : "has these features turned off, as other executors may have: " + list(news) + ".";
  }

  /** Counts the features that are off on the driver or on any of these executors. */
  public long countOff(List<ExecutorStatus> executors) {
    Map<String, String> all = off();
    executors.forEach(status -> all.putAll(status.off));
    return all.size();
  }

  private static String list(Map<String, String> reasons) {
    return reasons.entrySet().stream()
        .map(one -> one.getKey() + " (" + Text.line(one.getValue(), 512) + ")")
        .collect(joining(", "));
  }
}
