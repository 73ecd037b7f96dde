package io.gpuguard.task;

import io.gpuguard.cudf.Cudf;
import io.gpuguard.device.Classification;
import io.gpuguard.device.CudaCode;
import io.gpuguard.spark.Introspection;
import org.jspecify.annotations.Nullable;

/** One task's failure. */
public final class Failure {
  public final Thread thread;
  public final Classification shows;

  /** The code that cuDF put in its exception. */
  public final int code;

  /** Null if the task failed before it began, as one does that can't be deserialised. */
  public final @Nullable RunningTask task;

  /** The stage of such a task. */
  public final @Nullable Integer unstartedStage;

  public Failure(@Nullable Throwable thrown, @Nullable RunningTask task) {
    this(thrown, task, Thread.currentThread());
  }

  public Failure(@Nullable Throwable thrown, @Nullable RunningTask task, Thread thread) {
    this.thread = thread;
    this.shows = Classification.of(thrown);
    this.code = Cudf.code(shows.cudaException());
    this.task = task;
    this.unstartedStage = task == null ? Introspection.stageOf(thread) : null;
  }

  /** cuDF calls any error fatal that repeats, even a GPU that is merely full. */
  public boolean provesContextDead() {
    return shows.fatal() && !CudaCode.is(CudaCode.Kind.HARMLESS, code);
  }
}
