package io.gpuguard.child;

import io.gpuguard.shim.ProcessRecords;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.IdleWorkers;
import io.gpuguard.support.Latest;
import io.gpuguard.support.Threads;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.LongPredicate;
import org.jspecify.annotations.Nullable;

/**
 * Ends what a fault takes with it. For a Python worker or its descendant, that is the worker and
 * all of its descendants. Any other process may serve any task, so its fault halts the executor.
 */
final class Endings {
  private final ProcessRecords records;
  private final Features features;
  private final long patience;
  private final Set<Long> endedWorkers = Latest.set();

  /**
   * The workers that have been killed, with their tasks. One may have gone back to Spark's pool
   * first.
   */
  private final Map<Integer, Long> toEvict = new ConcurrentHashMap<>();

  Endings(ProcessRecords records, Features features, long patience) {
    this.records = records;
    this.features = features;
    this.patience = patience;
  }

  private static @Nullable Integer idOf(@Nullable ProcessRecord worker) {
    return worker == null ? null : worker.id();
  }

  /**
   * The processes that end with this one, its worker first. Null if the executor must be halted.
   *
   * @param worker the record of its worker, if that has one
   */
  @Nullable List<Integer> familyOf(ProcessRecord process, @Nullable ProcessRecord worker) {
    if (process.worker == ProcessRecords.UNDER_THE_JVM) {
      return null;
    }
    Integer id = process.id();
    Integer top =
        process.worker == ProcessRecords.UNDER_AN_UNHOOKED_WORKER && id != null
            ? ProcessTree.workerAbove(id)
            : idOf(worker);
    List<Integer> family = top == null ? new ArrayList<>() : ProcessTree.withDescendants(top);
    return !process.isAlive || family.contains(id) || endedWorkers.contains(process.worker)
        ? family
        : null;
  }

  /** A process that has left its worker, as a server does, may be serving other tasks. */
  void detachIfItHasLeft(ProcessRecord process, @Nullable ProcessRecord worker) {
    Integer id = process.id();
    if (id != null
        && process.worker > 0
        && !endedWorkers.contains(process.worker)
        && !ProcessTree.lineOf(id).contains(idOf(worker))) {
      records.detach(process.place);
    }
  }

  /**
   * They are paused and not yet killed, because a child often dies with its parent, and this one
   * has yet to log its code.
   */
  void pause(List<Integer> family, ProcessRecord but) {
    family.stream().filter(id -> !id.equals(but.id())).forEach(id -> records.signal(id, false));
  }

  /** The worker dies first, so that it never sees a child's end. */
  void kill(List<Integer> family, long worker, long task) {
    if (worker > 0) {
      endedWorkers.add(worker);
    }
    if (!family.isEmpty()) {
      // Again, for those that have been started since.
      Set<Integer> all = new LinkedHashSet<>(ProcessTree.withDescendants(family.get(0)));
      family.stream().filter(ProcessTree::isPaused).forEach(all::add);
      all.forEach(id -> records.signal(id, false));
      all.forEach(id -> records.signal(id, true));
      toEvict.put(family.get(0), task);
    }
  }

  /** Spark 3 would give the next task a dead worker. Spark 4 would until its process had gone. */
  void evict(LongPredicate isRunning) {
    toEvict.forEach(
        (worker, task) -> {
          boolean mayYetBePooled = isRunning.test(task);
          features.run(Feature.IDLE_WORKERS, () -> IdleWorkers.evict(worker));
          long deadline = Threads.now() + patience;
          while (!mayYetBePooled && ProcessTree.parentOf(worker) != 0 && Threads.now() < deadline) {
            Threads.pause(1);
          }
          if (!mayYetBePooled) {
            toEvict.remove(worker);
          }
        });
  }
}
