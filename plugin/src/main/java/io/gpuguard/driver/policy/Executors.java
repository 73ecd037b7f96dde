package io.gpuguard.driver.policy;

import io.gpuguard.driver.policy.KnownGpus.KnownGpu;
import io.gpuguard.protocol.ExecutorStatus;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** The live executors, and what was last heard from each. */
final class Executors {
  private static final long SILENCE_MILLIS = 20 * ExecutorStatus.INTERVAL_MILLIS;

  static final class Executor {
    final String id;
    final long joinedAt;
    private long heardAt;
    private ExecutorStatus status = new ExecutorStatus();
    private @Nullable KnownGpu gpu;
    private List<KnownGpu> several = Collections.emptyList();

    /** The first two are enough to tell none from one from several. */
    private final Set<Integer> stagesSent = new HashSet<>();

    private Executor(String id, long joinedAt) {
      this.id = id;
      this.joinedAt = joinedAt;
    }

    @Nullable KnownGpu gpu() {
      return gpu;
    }

    List<KnownGpu> gpus() {
      return gpu == null || !several.isEmpty() ? several : Collections.singletonList(gpu);
    }

    ExecutorStatus status() {
      return status;
    }
  }

  private final Map<String, Executor> live = new LinkedHashMap<>();
  private final Latest<String> reportedDead = new Latest<>();
  private final Latest<String> departed = new Latest<>();

  /** Returns null for an executor that has already left. */
  @Nullable Executor heard(
      ExecutorStatus status, @Nullable KnownGpu gpu, List<KnownGpu> several, long now) {
    if (departed.contains(status.executorId)) {
      return null;
    }
    Executor executor = live.computeIfAbsent(status.executorId, id -> new Executor(id, now));
    executor.heardAt = now;
    executor.status = status;
    executor.gpu = gpu;
    executor.several = several;
    return executor;
  }

  /** A Python worker may name the GPU before the executor's next status does. */
  void isOn(String id, KnownGpu gpu) {
    Executor executor = live.get(id);
    if (executor != null) {
      executor.gpu = gpu;
    }
  }

  void taskSent(String id, int stage) {
    Executor executor = live.get(id);
    if (executor != null && executor.stagesSent.size() < 2) {
      executor.stagesSent.add(stage);
    }
  }

  /** The stages whose tasks it has been sent: all of them, unless there are more than two. */
  Set<Integer> stagesSent(String id) {
    Executor executor = live.get(id);
    return executor == null ? Collections.emptySet() : executor.stagesSent;
  }

  /** Returns whether this is the first report of its death. */
  boolean died(String id) {
    boolean first = !reportedDead.contains(id);
    reportedDead.add(id);
    return first;
  }

  void left(String id) {
    live.remove(id);
    departed.add(id);
  }

  /** Spark may have dropped the event of their removal. */
  void forgetSilent(long now) {
    live.values().removeIf(executor -> now - executor.heardAt > SILENCE_MILLIS);
  }

  @Nullable Executor get(String id) {
    return live.get(id);
  }

  List<Executor> all() {
    return new ArrayList<>(live.values());
  }

  Set<KnownGpu> gpusInUse() {
    return gpusOf(executor -> true);
  }

  /** An executor is parked whole, with all the GPUs that it has. */
  Set<KnownGpu> gpusBeside(Set<KnownGpu> some) {
    return gpusOf(executor -> !Collections.disjoint(executor.gpus(), some));
  }

  private Set<KnownGpu> gpusOf(Predicate<Executor> which) {
    return live.values().stream()
        .filter(which)
        .flatMap(executor -> executor.gpus().stream())
        .collect(Collectors.toCollection(LinkedHashSet::new));
  }
}
