package io.gpuguard.executor;

import io.gpuguard.record.Incident;
import io.gpuguard.spark.InputFiles;
import io.gpuguard.support.Threads;
import org.apache.spark.TaskContext;
import org.jspecify.annotations.Nullable;

/** A task between its start hook and its end hook. */
final class RunningTask {
  final Thread thread = Thread.currentThread();
  final TaskContext context;
  final long startedAt = Threads.now();

  /** Spark's note of the file being read. It starts a new note whenever a scan ends. */
  private final @Nullable Object input;

  private volatile @Nullable Object inputAtFailure;

  /** What the failure listener saw. Spark may hide it from the end hook. */
  private volatile @Nullable Failure failure;

  /** The task's code has returned, or is held at the gate, so the task can no longer fail. */
  volatile boolean finished;

  private TaskState state = TaskState.RUNNING;

  RunningTask(TaskContext context, @Nullable Object input) {
    this.context = context;
    this.input = input;
  }

  /** Call from the failure listener, which need not run on the task's own thread. */
  void failed(Failure how, @Nullable Object inputOfThisThread) {
    failure = how;
    if (thread.equals(Thread.currentThread())) {
      inputAtFailure = inputOfThisThread;
    }
  }

  synchronized TaskState state() {
    return state;
  }

  /** Returns the new state. */
  synchronized TaskState on(TaskState.Event event) {
    state = state.after(event);
    return state;
  }

  @Nullable Failure failure() {
    return failure;
  }

  @Nullable String inputFile() throws ReflectiveOperationException {
    Object last = inputAtFailure;
    String latest = last == null ? null : InputFiles.nameIn(last);
    return latest != null || input == null ? latest : InputFiles.nameIn(input);
  }

  Incident.Task describe(long verdictTime) {
    Incident.Task task = new Incident.Task();
    task.ranMillis = Math.max(0, verdictTime - startedAt);
    task.stage = context.stageId();
    task.stageAttempt = context.stageAttemptNumber();
    task.partition = context.partitionId();
    task.attempt = context.attemptNumber();
    task.taskId = context.taskAttemptId();
    return task;
  }
}
