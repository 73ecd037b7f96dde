package io.gpuguard.executor;

import io.gpuguard.drain.ExecutorDrain;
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
final class RunningTasks implements ExecutorDrain.Tasks {
  private final Map<Thread, RunningTask> running = new ConcurrentHashMap<>();

  /** The ids of the last tasks to end. The driver may not have heard of their ends yet. */
  private final long[] lastEnded = LongStream.generate(() -> -1).limit(256).toArray();

  private int nextEnded;
  private volatile boolean anyStarted;

  /** The latest task to start, if it found no other running. */
  private @Nullable RunningTask withoutCompany;

  synchronized void started(RunningTask task) {
    running.put(task.thread, task);
    anyStarted = true;
    withoutCompany = running.size() == 1 ? task : null;
  }

  /** Whether no other task has run beside this one. */
  synchronized boolean ranAlone(RunningTask task) {
    return task.equals(withoutCompany);
  }

  @Nullable RunningTask current() {
    return running.get(Thread.currentThread());
  }

  synchronized void currentEnded() {
    RunningTask task = running.remove(Thread.currentThread());
    if (task != null) {
      withoutCompany = null;
      lastEnded[nextEnded] = task.context.taskAttemptId();
      nextEnded = (nextEnded + 1) % lastEnded.length;
    }
  }

  /** The task stays listed until its success has been reported. */
  void currentFinished() {
    RunningTask task = current();
    if (task != null) {
      task.finished = true;
    }
  }

  void currentCannotFinish() {
    RunningTask task = current();
    if (task != null) {
      task.cannotFinish = true;
    }
  }

  void allowToFinish(List<Long> ids) {
    running.values().forEach(task -> task.mayFinish = ids.contains(task.context.taskAttemptId()));
  }

  @Override
  public synchronized List<Long> finishing(List<Long> ids) {
    return ids.stream()
        .filter(
            id ->
                ArrayUtils.contains(lastEnded, id)
                    || find(id).filter(RunningTask::isFinishing).isPresent())
        .collect(Collectors.toList());
  }

  @Override
  public boolean anyFinishing() {
    return running.values().stream().anyMatch(RunningTask::isFinishing);
  }

  @Override
  public void stopAll(Features features) {
    atWork().filter(task -> !task.stopped).forEach(task -> task.stop(features));
  }

  @Override
  public List<Long> notStopped() {
    return atWork().map(task -> task.context.taskAttemptId()).collect(Collectors.toList());
  }

  private Stream<RunningTask> atWork() {
    return running.values().stream()
        .filter(task -> !task.finished && task.failure() == null && !task.isFinishing());
  }

  Optional<RunningTask> find(long taskId) {
    return running.values().stream()
        .filter(task -> task.context.taskAttemptId() == taskId)
        .findAny();
  }

  boolean has(long taskId) {
    return find(taskId).isPresent();
  }

  boolean isIdle() {
    return running.isEmpty();
  }

  boolean allFinished() {
    return running.values().stream().allMatch(task -> task.finished);
  }

  boolean anyStarted() {
    return anyStarted;
  }

  List<RunningTask> latestFirst() {
    List<RunningTask> all = new ArrayList<>(running.values());
    all.sort(Comparator.comparingLong(task -> -task.context.taskAttemptId()));
    return all;
  }
}
