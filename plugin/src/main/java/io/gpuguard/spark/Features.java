package io.gpuguard.spark;

import io.gpuguard.support.Optionally;
import java.io.IOException;
import java.util.EnumMap;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Knows which features work on this Spark. All use of its private API goes through here. */
public final class Features {
  private static final Logger LOG = LoggerFactory.getLogger(Features.class);

  private final Map<Feature, Optional<String>> obstacles = new ConcurrentHashMap<>();
  private final Set<Feature> warned = ConcurrentHashMap.newKeySet();

  public boolean has(Feature feature) {
    Optional<String> known = obstacles.get(feature);
    return !(known != null ? known : obstacles.computeIfAbsent(feature, Features::obstacle))
        .isPresent();
  }

  private static Optional<String> obstacle(Feature feature) {
    try {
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

  /** Those that have been asked for and don't work, each with the reason. */
  public Map<Feature, String> off() {
    Map<Feature, String> off = new EnumMap<>(Feature.class);
    obstacles.forEach((feature, why) -> why.ifPresent(text -> off.put(feature, text)));
    return off;
  }

  /** Returns whether the feature is on and the work succeeded. */
  public boolean run(Feature feature, Optionally.Work work) {
    return get(feature, work::andSaySo) != null;
  }

  /** Null if the feature is off or the work failed. */
  public <T> @Nullable T get(Feature feature, Callable<@Nullable T> work) {
    try {
      return has(feature) ? work.call() : null;
    } catch (Exception | LinkageError e) {
      if (e instanceof LinkageError || e instanceof ReflectiveOperationException) {
        obstacles.put(feature, Optional.of(describe(e)));
      }
      if (warned.add(feature)) {
        LOG.warn("spark-gpu-guard failed at {}", feature.phrase, e);
      }
      return null;
    }
  }
}
