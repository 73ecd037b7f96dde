package io.gpuguard.executor.evidence;

import io.gpuguard.cudf.Cudf;
import io.gpuguard.detect.Classification;
import io.gpuguard.detect.CudaCode;
import io.gpuguard.spark.Introspection;
import java.io.InterruptedIOException;
import java.nio.channels.ClosedByInterruptException;
import org.apache.spark.TaskKilledException;
import org.jspecify.annotations.Nullable;

/** One task's failure. */
public final class Failure {
  final Thread thread = Thread.currentThread();
  public final Classification shows;

  /** The code that cuDF put in its exception. */
  public final int code;

  /** Null if the task failed before it began, as one does that can't be deserialised. */
  public final @Nullable RunningTask task;

  /** The stage of such a task. */
  final @Nullable Integer unstartedStage;

  public Failure(@Nullable Throwable thrown, @Nullable RunningTask task) {
    this.shows = Classification.of(thrown);
    this.code = Cudf.code(shows.cudaException());
    this.task = task;
    this.unstartedStage = task == null ? Introspection.stageOfThisThread() : null;
  }

  /** cuDF calls any error fatal that repeats, even a GPU that is merely full. */
  public boolean provesContextDead() {
    return shows.fatal() && !CudaCode.is(CudaCode.Kind.HARMLESS, code);
  }

  /** Whether the task failed only because the plugin stopped it. */
  boolean isThePluginsDoing() {
    Throwable root = shows.root();
    return task != null
        && task.stopped
        && (root == null
            || root instanceof TaskKilledException
            || root instanceof InterruptedException
            || root instanceof InterruptedIOException
            || root instanceof ClosedByInterruptException);
  }
}
