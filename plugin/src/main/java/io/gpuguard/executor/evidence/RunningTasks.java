package io.gpuguard.executor.evidence;

import io.gpuguard.spark.Features;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.apache.commons.lang3.ArrayUtils;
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
  synchronized boolean ranAlone(RunningTask task) {
    return task.equals(withoutCompany);
  }

  public @Nullable RunningTask current() {
    return running.get(Thread.currentThread());
  }

  public synchronized void currentEnded() {
    RunningTask task = running.remove(Thread.currentThread());
    if (task != null) {
      withoutCompany = null;
      lastEnded[nextEnded] = task.context.taskAttemptId();
      nextEnded = (nextEnded + 1) % lastEnded.length;
    }
  }

  /** It stays listed until its success has been reported. */
  public void currentFinished() {
    RunningTask task = current();
    if (task != null) {
      task.finished = true;
    }
  }

  public void currentCannotFinish() {
    RunningTask task = current();
    if (task != null) {
      task.cannotFinish = true;
    }
  }

  public void allowToFinish(List<Long> ids) {
    running.values().forEach(task -> task.mayFinish = ids.contains(task.context.taskAttemptId()));
  }

  /** Of these, the tasks that are still allowed to finish, or have ended. */
  public synchronized List<Long> finishing(List<Long> ids) {
    return ids.stream()
        .filter(
            id ->
                ArrayUtils.contains(lastEnded, id)
                    || find(id).filter(RunningTask::isFinishing).isPresent())
        .collect(Collectors.toList());
  }

  public boolean anyFinishing() {
    return running.values().stream().anyMatch(RunningTask::isFinishing);
  }

  /** Stops each task that is at work and is not allowed to finish. */
  public void stopAll(Features features) {
    atWork().filter(task -> !task.stopped).forEach(task -> task.stop(features));
  }

  /** The tasks that are at work though they are not allowed to finish. */
  public List<Long> notStopped() {
    return atWork().map(task -> task.context.taskAttemptId()).collect(Collectors.toList());
  }

  private Stream<RunningTask> atWork() {
    return running.values().stream()
        .filter(task -> !task.finished && task.failure() == null && !task.isFinishing());
  }

  public Optional<RunningTask> find(long taskId) {
    return running.values().stream()
        .filter(task -> task.context.taskAttemptId() == taskId)
        .findAny();
  }

  public boolean has(long taskId) {
    return find(taskId).isPresent();
  }

  public boolean isIdle() {
    return running.isEmpty();
  }

  boolean allFinished() {
    return running.values().stream().allMatch(task -> task.finished);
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
