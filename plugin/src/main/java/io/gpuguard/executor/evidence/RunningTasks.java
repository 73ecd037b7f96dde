package io.gpuguard.executor.evidence;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/** The running tasks, by thread: Spark's end hooks say nothing of which task they are for. */
public final class RunningTasks {
  private final Map<Thread, RunningTask> running = new ConcurrentHashMap<>();
  private volatile boolean anyStarted;

  public void started(RunningTask task) {
    if (!anyStarted) {
      anyStarted = true;
    }
    running.put(task.thread, task);
  }

  public @Nullable RunningTask current() {
    return running.get(Thread.currentThread());
  }

  public void currentEnded() {
    running.remove(Thread.currentThread());
  }

  boolean anyStarted() {
    return anyStarted;
  }

  public List<RunningTask> latestFirst() {
    List<RunningTask> all = new ArrayList<>(running.values());
    all.sort(Comparator.comparingLong(task -> -task.context.taskAttemptId()));
    return all;
  }
}
