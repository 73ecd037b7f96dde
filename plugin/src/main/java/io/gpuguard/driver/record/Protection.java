package io.gpuguard.driver.record;

import static java.util.stream.Collectors.joining;

import io.gpuguard.config.Settings;
import io.gpuguard.incident.Text;
import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Says in the driver's log what is on, and what is off and why. A notebook's user sees no other.
 */
public final class Protection {
  private final Map<String, String> off = new LinkedHashMap<>();
  private final Set<String> on = new LinkedHashSet<>();
  private final Set<String> warned = ConcurrentHashMap.newKeySet();
  private final Features features;

  public Protection(Settings settings, Features features) {
    this.features = features;
    note("halts", settings.halts, "action=log");
    note("the watchdog", settings.watchdogInterval > 0, "watchdog.interval=0");
    note("the check of results", settings.verifyResults, "verifyResults=false");
    note("the CUDA driver's error log", settings.usesDriverLog, "driverLog=false");
    note("quarantine", settings.quarantineEnabled, "quarantine.enabled=false");
    note("isolation", settings.isolationMaxWait > 0, "isolation.maxWait=0");
    note(Feature.DRAIN.phrase, settings.drainTimeout > 0 || !settings.halts, "drain.timeout=0");
    note(Feature.PYTHON.phrase, settings.pythonEnabled, "python.enabled=false");
    note(
        Feature.BARRIER_RETRY.phrase,
        settings.retriesBarriers || !settings.halts,
        "barrier.retry=false");
    note(Feature.STALLS.phrase, settings.stallTimeout > 0, "stall.timeout=0");
    note(
        Feature.LIMITS.phrase,
        settings.adjustsSparkLimits || !settings.halts,
        "adjustSparkLimits=false");
  }

  private void note(String what, boolean isOn, String setting) {
    if (isOn) {
      on.add(what);
    } else {
      off.put(what, "spark.gpuGuard." + setting);
    }
  }

  /** It has every feature find out whether it can work. */
  public String line() {
    Set<String> working = new LinkedHashSet<>(on);
    features.checkAll().forEach(feature -> working.add(feature.phrase));
    Map<String, String> all = off();
    working.removeAll(all.keySet());
    return "spark-gpu-guard protection. On: "
        + String.join(", ", working)
        + ". Off: "
        + (all.isEmpty() ? "nothing" : list(all))
        + ".";
  }

  private Map<String, String> off() {
    Map<String, String> all = new LinkedHashMap<>(off);
    features.off().forEach(all::putIfAbsent);
    return all;
  }

  /** Null unless it lacks something that has not been said yet. */
  public @Nullable String lessThanThat(ExecutorStatus status) {
    Map<String, String> news = new LinkedHashMap<>(status.off);
    news.keySet().removeIf(what -> off().containsKey(what) || !warned.add(what));
    return news.isEmpty()
        ? null
        : "has less protection than the driver's list. Off there, and perhaps on others: "
            + list(news)
            + ".";
  }

  /** Here, or on any of these executors. */
  public long countOff(List<ExecutorStatus> executors) {
    return Stream.concat(
            off().keySet().stream(),
            executors.stream().flatMap(status -> status.off.keySet().stream()))
        .distinct()
        .count();
  }

  private static String list(Map<String, String> reasons) {
    return reasons.entrySet().stream()
        .map(one -> one.getKey() + " (" + Text.line(one.getValue(), 512) + ")")
        .collect(joining(", "));
  }
}
