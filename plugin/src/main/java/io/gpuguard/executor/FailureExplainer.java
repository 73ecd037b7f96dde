package io.gpuguard.executor;

import io.gpuguard.child.Children;
import io.gpuguard.config.Settings;
import io.gpuguard.device.Classification;
import io.gpuguard.protocol.DriverLink;
import io.gpuguard.protocol.MissingCheckpoint;
import io.gpuguard.spark.Introspection;
import io.gpuguard.support.Threads;
import io.gpuguard.support.TimeLimited;
import org.jspecify.annotations.Nullable;

/**
 * Adds to a task's exception what the plugin knows of its cause, so that the job's error says it.
 */
final class FailureExplainer {
  private static final long POLL_MILLIS = 100;

  private final Settings settings;
  private final String executorId;
  private final DriverLink driver;
  private final Children children;
  private final TimeLimited asking;

  FailureExplainer(Settings settings, String executorId, DriverLink driver, Children children) {
    this.settings = settings;
    this.executorId = executorId;
    this.driver = driver;
    this.children = children;
    asking = new TimeLimited(settings.answerTime);
  }

  /** Call from the task's failure listener, before Spark describes the exception. */
  void explain(Throwable thrown, RunningTask task) {
    String block =
        settings.halts
            ? Introspection.missingCheckpointBlock(Classification.of(thrown).root())
            : null;
    String cause =
        block != null
            ? awaitBlock(block, task)
            : settings.halts ? children.explanation(task.context.taskAttemptId()) : null;
    if (cause != null) {
      // A RuntimeException, because every driver can deserialise that type.
      RuntimeException note = new RuntimeException(cause);
      note.setStackTrace(new StackTraceElement[0]);
      thrown.addSuppressed(note);
    }
  }

  /** A retry would fail as quickly, so the task waits here for the drain, which has a time-out. */
  private @Nullable String awaitBlock(String block, RunningTask task) {
    while (true) {
      MissingCheckpoint.Answer answer =
          asking.get(
              () ->
                  driver.ask(
                      new MissingCheckpoint(executorId, task.describe(Threads.now()), block)));
      if (answer == null || !answer.moving || task.context.isInterrupted()) {
        return answer == null ? null : answer.whyLost;
      }
      Threads.pause(POLL_MILLIS);
    }
  }
}
