package io.gpuguard.policy;

import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.support.Latest;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** The live executors, and what was last heard from each. */
final class Executors {
  /** Ten minutes, which is well past the time after which Spark itself gives an executor up. */
  private static final long SILENCE_MILLIS = 20 * ExecutorStatus.INTERVAL_MILLIS;

  static final class Executor {
    final String id;
    final long joinedAt;
    long heardAt;
    ExecutorStatus status = new ExecutorStatus();
    ExecutorState state = ExecutorState.WORKING;

    /** The stage of the task that succeeded here last, which may have left a kernel running. */
    int lastStage = -1;

    long lastSuccessAt;

    /**
     * When the executor was last sent a task of each stage, unless a task of that stage has since
     * succeeded on it.
     */
    final Map<Integer, Long> sent = new HashMap<>();

    /** The GPU that the executor works on comes first. */
    List<KnownGpu> gpus = Collections.emptyList();

    /**
     * A fault names the GPU that it was on, which need not be the one that the executor keeps from
     * others.
     */
    final Set<KnownGpu> everHad = new HashSet<>();

    private Executor(String id, long joinedAt) {
      this.id = id;
      this.joinedAt = joinedAt;
    }

    void worksOn(List<KnownGpu> now) {
      gpus = now;
      everHad.addAll(now);
    }

    @Nullable KnownGpu gpu() {
      return gpus.isEmpty() ? null : gpus.get(0);
    }
  }

  private final Map<String, Executor> live = new LinkedHashMap<>();
  private final Set<String> departed = Latest.set();

  /** Returns null for an executor that has already left. */
  @Nullable Executor heard(ExecutorStatus status, long now) {
    if (departed.contains(status.executorId)) {
      return null;
    }
    Executor executor = live.computeIfAbsent(status.executorId, id -> new Executor(id, now));
    executor.heardAt = now;
    executor.status = status;
    return executor;
  }

  void left(String id) {
    live.remove(id);
    departed.add(id);
  }

  /**
   * Forgets executors that have stopped reporting, since Spark may have dropped the events of their
   * removal.
   */
  void forgetSilent(long now) {
    live.values().removeIf(executor -> now - executor.heardAt > SILENCE_MILLIS);
  }

  @Nullable Executor get(String id) {
    return live.get(id);
  }

  Stream<Executor> all() {
    return live.values().stream();
  }

  Set<KnownGpu> gpusInUse() {
    return all().flatMap(e -> e.gpus.stream()).collect(Collectors.toCollection(LinkedHashSet::new));
  }
}
