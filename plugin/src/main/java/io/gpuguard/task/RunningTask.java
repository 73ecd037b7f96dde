package io.gpuguard.task;

import io.gpuguard.record.Incident;
import io.gpuguard.spark.InputFiles;
import io.gpuguard.spark.Introspection;
import io.gpuguard.spark.ThreadContexts;
import io.gpuguard.support.Threads;
import java.util.stream.Stream;
import org.apache.commons.lang3.ThreadUtils;
import org.apache.spark.BarrierTaskContext;
import org.apache.spark.TaskContext;
import org.jspecify.annotations.Nullable;

/** A task between its start hook and its end hook. */
public final class RunningTask {
  public final Thread thread = Thread.currentThread();
  public final TaskContext context;
  public final long id;
  final long startedAt = Threads.now();

  /** Spark's note of the file being read. It starts a new note whenever a scan ends. */
  private final @Nullable Object input;

  private volatile @Nullable Object inputAtFailure;

  /** What the failure listener saw. Spark may hide it from the end hook. */
  public volatile @Nullable Failure failure;

  /** The task's code has returned, or is held at the gate, so the task can no longer fail. */
  public volatile boolean finished;

  /** The incident for which its Python worker was ended, or under action=log would have been. */
  public volatile @Nullable Incident workersIncident;

  private TaskState state = TaskState.RUNNING;

  public RunningTask(TaskContext context, @Nullable Object input) {
    this.context = context;
    id = context.taskAttemptId();
    this.input = input;
  }

  /** Call from the failure listener, which need not run on the task's own thread. */
  public void failed(Failure how, @Nullable Object inputOfThisThread) {
    failure = how;
    if (thread.equals(Thread.currentThread())) {
      inputAtFailure = inputOfThisThread;
    }
  }

  /**
   * Its own thread, and any that Spark has started for it, as Spark 3 does to feed a Python worker.
   */
  public Stream<Thread> threads() {
    return ThreadUtils.getAllThreads().stream()
        .filter(
            other ->
                other.equals(thread)
                    || (Introspection.servesOneTask(other)
                        && worksForThis(ThreadContexts.of(other))));
  }

  private boolean worksForThis(@Nullable TaskContext other) {
    return other != null && other.taskAttemptId() == id;
  }

  public synchronized TaskState state() {
    return state;
  }

  /** Returns the new state. */
  public synchronized TaskState on(TaskState.Event event) {
    state = state.after(event);
    return state;
  }

  public @Nullable String inputFile() throws ReflectiveOperationException {
    Object last = inputAtFailure;
    String latest = last == null ? null : InputFiles.nameIn(last);
    return latest != null || input == null ? latest : InputFiles.nameIn(input);
  }

  public Incident.Task describe(long verdictTime) {
    Incident.Task task = new Incident.Task();
    task.ranMillis = Math.max(0, verdictTime - startedAt);
    task.barrier = context instanceof BarrierTaskContext ? true : null;
    task.stage = context.stageId();
    task.stageAttempt = context.stageAttemptNumber();
    task.partition = context.partitionId();
    task.attempt = context.attemptNumber();
    task.taskId = id;
    return task;
  }
}
