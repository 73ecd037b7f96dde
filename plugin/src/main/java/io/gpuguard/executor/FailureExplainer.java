package io.gpuguard.executor;

import io.gpuguard.device.Classification;
import io.gpuguard.protocol.MissingCheckpoint;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Summary;
import io.gpuguard.spark.Introspection;
import io.gpuguard.support.Threads;
import io.gpuguard.support.TimeLimited;
import io.gpuguard.task.RunningTask;
import org.jspecify.annotations.Nullable;

/**
 * Adds to a task's exception what the plugin knows of its cause, so that the job's error says it.
 */
final class FailureExplainer {
  private static final long POLL_MILLIS = 100;

  private final ThisExecutor executor;

  private final TimeLimited asking;

  FailureExplainer(ThisExecutor executor) {
    this.executor = executor;

    asking = new TimeLimited(executor.settings.answerTime);
  }

  /** Call from the task's failure listener, before Spark describes the exception. */
  void explain(Throwable thrown, RunningTask task) {
    if (!executor.settings.halts) {
      return;
    }
    String block = Introspection.missingCheckpointBlock(Classification.of(thrown).root());
    String cause = block != null ? awaitBlock(block, task) : whyItsWorkerWasEnded(task);
    if (cause != null) {
      // A RuntimeException, because every driver can deserialise that type.
      RuntimeException note = new RuntimeException(cause);
      note.setStackTrace(new StackTraceElement[0]);
      thrown.addSuppressed(note);
    }
  }

  private static @Nullable String whyItsWorkerWasEnded(RunningTask task) {
    Incident incident = task.workersIncident;
    return incident == null ? null : Summary.of(incident);
  }

  /** A retry would fail as quickly, so the task waits here for the drain, which has a time-out. */
  private @Nullable String awaitBlock(String block, RunningTask task) {
    while (true) {
      MissingCheckpoint.Answer answer =
          asking.get(
              () ->
                  executor.driver.ask(
                      new MissingCheckpoint(executor.id, task.describe(Threads.now()), block)));
      if (answer == null || !answer.moving || task.context.isInterrupted()) {
        return answer == null ? null : answer.whyLost;
      }
      Threads.pause(POLL_MILLIS);
    }
  }
}
