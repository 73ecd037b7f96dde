package io.gpuguard.spark;

import io.gpuguard.support.BestEffort;
import java.io.IOException;
import java.lang.reflect.InvocationTargetException;
import java.util.Arrays;
import java.util.Collections;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.package$;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Knows which features work on this Spark. All use of its private API goes through here. */
public final class Features {
  private static final Logger LOG = LoggerFactory.getLogger(Features.class);

  /** The newest minor version that bin/check matrix runs. */
  private static final String NEWEST_TESTED = "4.3";

  private final String sparkVersion;
  private final Map<Feature, Optional<String>> obstacles = new ConcurrentHashMap<>();
  private final Set<Feature> warned = ConcurrentHashMap.newKeySet();

  private volatile Map<String, String> missingFrames = Collections.emptyMap();

  public Features() {
    this(package$.MODULE$.SPARK_VERSION());
  }

  Features(String sparkVersion) {
    this.sparkVersion = sparkVersion;
  }

  public boolean has(Feature feature) {
    Optional<String> known = obstacles.get(feature);
    return !(known != null ? known : obstacles.computeIfAbsent(feature, this::obstacle))
        .isPresent();
  }

  private static int minorOf(String version) {
    String[] parts = version.split("\\D", -1);
    return 1000 * Integer.parseInt(parts[0]) + Integer.parseInt(parts[1]);
  }

  private Optional<String> obstacle(Feature feature) {
    try {
      if (feature.needsATestedSpark() && minorOf(sparkVersion) > minorOf(NEWEST_TESTED)) {
        return Optional.of(
            "Spark "
                + sparkVersion
                + " is newer than "
                + NEWEST_TESTED
                + ", the newest on which this was tested");
      }
      for (String adapter : StringUtils.split(feature.adapters)) {
        Links.resolve(adapter);
      }
      return Optional.empty();
    } catch (IOException | ReflectiveOperationException | RuntimeException | LinkageError e) {
      return Optional.of(describe(e));
    }
  }

  private static String describe(Throwable e) {
    return "this Spark differs: "
        + StringUtils.abbreviate(ExceptionUtils.getRootCauseMessage(e), 200);
  }

  /**
   * Finds out about each feature that this Spark has a use for. Only Kubernetes has a use for node
   * names.
   */
  public void checkAll() {
    Arrays.stream(Feature.values())
        .filter(feature -> isNeeded(feature) && feature != Feature.NODE_NAMES)
        .forEach(this::has);
    missingFrames = SparkFrame.missing();
  }

  /** From 4.0, Spark itself skips an idle Python worker that has died. */
  private boolean isNeeded(Feature feature) {
    return feature != Feature.IDLE_WORKERS || sparkVersion.startsWith("3.");
  }

  /** Returns the features that have been asked for and don't work, each with the reason. */
  public Map<String, String> off() {
    Map<String, String> off = new TreeMap<>(missingFrames);
    obstacles.forEach(
        (feature, why) ->
            why.filter(text -> isNeeded(feature)).ifPresent(text -> off.put(feature.phrase, text)));
    return off;
  }

  /** For work that the feature can't do without. If that fails, the feature is off. */
  public boolean install(Feature feature, BestEffort.Work work) {
    boolean isInstalled = run(feature, work);
    if (!isInstalled && has(feature)) {
      obstacles.put(feature, Optional.of("it could not be installed: see the log"));
    }
    return isInstalled;
  }

  /** Returns whether the feature is on and the work succeeded. */
  public boolean run(Feature feature, BestEffort.Work work) {
    return get(feature, work::runAndReturnTrue) != null;
  }

  /** Null if the feature is off or the work failed. */
  public <T> @Nullable T get(Feature feature, Callable<@Nullable T> work) {
    try {
      return has(feature) ? work.call() : null;
    } catch (Exception | LinkageError e) {
      // What a method throws when it is called by reflection says nothing of Spark's classes.
      Throwable problem = e instanceof InvocationTargetException ? e.getCause() : e;
      if (problem instanceof LinkageError || problem instanceof ReflectiveOperationException) {
        obstacles.put(feature, Optional.of(describe(e)));
      }
      if (warned.add(feature)) {
        LOG.warn("spark-gpu-guard failed at {}", feature.phrase, e);
      }
      return null;
    }
  }
}
