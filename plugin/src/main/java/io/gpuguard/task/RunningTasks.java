package io.gpuguard.task;

import io.gpuguard.spark.ThreadContexts;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.apache.spark.BarrierTaskContext;
import org.apache.spark.TaskContext;
import org.jspecify.annotations.Nullable;

/** The running tasks, by thread: Spark's end hooks say nothing of which task they are for. */
public final class RunningTasks {
  private final Map<Thread, RunningTask> running = new ConcurrentHashMap<>();

  /** The ids of the last tasks to end. The driver may not have heard of their ends yet. */
  private final long[] lastEnded = LongStream.generate(() -> -1).limit(256).toArray();

  private int nextEnded;
  private volatile boolean anyStarted;

  /** The latest task to start, if it found no other running. */
  private @Nullable RunningTask withoutCompany;

  public synchronized void started(RunningTask task) {
    running.put(task.thread, task);
    anyStarted = true;
    withoutCompany = running.size() == 1 ? task : null;
  }

  /** Whether no other task has run beside this one. */
  public synchronized boolean ranAlone(RunningTask task) {
    return task.equals(withoutCompany);
  }

  public @Nullable RunningTask current() {
    return running.get(Thread.currentThread());
  }

  public synchronized void currentEnded() {
    RunningTask task = running.remove(Thread.currentThread());
    if (task != null) {
      withoutCompany = null;
      lastEnded[nextEnded] = task.id;
      nextEnded = (nextEnded + 1) % lastEnded.length;
    }
  }

  /**
   * The task that a thread works for, by its TaskContext. Null if there is none, or it has ended.
   */
  public @Nullable RunningTask of(Thread thread) {
    RunningTask own = running.get(thread);
    TaskContext context = own == null ? ThreadContexts.of(thread) : null;
    return context == null ? own : find(context.taskAttemptId()).orElse(null);
  }

  /** The ids of the tasks that have just ended, and of the running ones that are not stopped. */
  public synchronized List<Long> notStopped() {
    return Stream.concat(
            Arrays.stream(lastEnded).filter(id -> id >= 0).boxed(),
            running.values().stream()
                .filter(task -> task.state() != TaskState.STOPPED)
                .map(task -> task.id))
        .sorted()
        .collect(Collectors.toList());
  }

  public Optional<RunningTask> find(long taskId) {
    return running.values().stream().filter(task -> task.id == taskId).findAny();
  }

  public boolean has(long taskId) {
    return find(taskId).isPresent();
  }

  /** A barrier stage's ranks fail together, so they don't count as other tasks. */
  public boolean runsAnotherThan(long taskId) {
    int barrier =
        find(taskId)
            .map(task -> task.context)
            .filter(BarrierTaskContext.class::isInstance)
            .map(TaskContext::stageId)
            .orElse(-1);
    return running.values().stream()
        .anyMatch(task -> task.id != taskId && task.context.stageId() != barrier);
  }

  public boolean isIdle() {
    return running.isEmpty();
  }

  public boolean allFinished() {
    return running.values().stream()
        .allMatch(task -> task.finished || task.state() == TaskState.STOPPED);
  }

  public boolean anyStarted() {
    return anyStarted;
  }

  public List<RunningTask> latestFirst() {
    List<RunningTask> all = new ArrayList<>(running.values());
    all.sort(Comparator.comparingLong(task -> -task.id));
    return all;
  }
}
