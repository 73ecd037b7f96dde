package io.gpuguard.executor.evidence;

import io.gpuguard.support.Threads;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import org.apache.spark.TaskContext;
import org.jspecify.annotations.Nullable;

/** The running tasks, by thread: Spark's end hooks say nothing of which task they are for. */
public final class RunningTasks {
  private final Map<Thread, RunningTask> running = new ConcurrentHashMap<>();
  private volatile int most;

  /** The latest task to start, if it found no other running. */
  private @Nullable RunningTask withoutCompany;

  public synchronized void started(RunningTask task) {
    running.put(task.thread, task);
    most = Math.max(most, running.size());
    withoutCompany = running.size() == 1 ? task : null;
  }

  /** Whether no other task has run beside this one. */
  synchronized boolean ranAlone(RunningTask task) {
    return task.equals(withoutCompany);
  }

  public @Nullable RunningTask current() {
    return running.get(Thread.currentThread());
  }

  public synchronized void currentEnded() {
    if (running.remove(Thread.currentThread()) != null) {
      withoutCompany = null;
    }
  }

  /** It stays listed until its success has been reported. */
  public void currentFinished() {
    RunningTask task = current();
    if (task != null) {
      task.finished = true;
    }
  }

  /**
   * Interrupts those that are at work, and returns the ids of any that still are at the deadline.
   */
  public List<Long> stopAll(Consumer<TaskContext> markKilled, long deadline) {
    for (RunningTask task : atWork()) {
      markKilled.accept(task.context);
      task.thread.interrupt();
    }
    while (!atWork().isEmpty() && Threads.now() < deadline) {
      LockSupport.parkNanos(1_000_000);
    }
    return atWork().stream().map(task -> task.context.taskAttemptId()).collect(Collectors.toList());
  }

  private List<RunningTask> atWork() {
    return running.values().stream()
        .filter(task -> !task.finished && task.failure() == null)
        .collect(Collectors.toList());
  }

  public boolean has(long taskId) {
    return running.values().stream().anyMatch(task -> task.context.taskAttemptId() == taskId);
  }

  public boolean isIdle() {
    return running.isEmpty();
  }

  boolean allFinished() {
    return running.values().stream().allMatch(task -> task.finished);
  }

  boolean anyStarted() {
    return most > 0;
  }

  /** The most that have run at once. */
  public int slots() {
    return Math.max(1, most);
  }

  public List<RunningTask> latestFirst() {
    List<RunningTask> all = new ArrayList<>(running.values());
    all.sort(Comparator.comparingLong(task -> -task.context.taskAttemptId()));
    return all;
  }
}
