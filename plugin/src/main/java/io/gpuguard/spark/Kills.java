package io.gpuguard.spark;

import java.lang.reflect.Field;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskContextImpl;
import org.apache.spark.util.TaskCompletionListener;
import scala.Option;

/** Marks a task as killed, so that its next read of a row fails and it can't succeed. */
public final class Kills {
  private static final Field REASON = Reflect.declared(TaskContextImpl.class, "reasonIfKilled");

  private Kills() {}

  public static void mark(TaskContext task) {
    task.markInterrupted("spark-gpu-guard found a dead GPU context");
  }

  /**
   * The same, but a task that gets all of its rows out still succeeds, because running it again
   * would double them. Returns false if the task had already completed.
   */
  public static boolean markUnlessItsRowsLeave(TaskContext task) {
    if (!(task instanceof TaskContextImpl) || task.isInterrupted()) {
      mark(task);
      return true;
    }
    AtomicBoolean completed = new AtomicBoolean();
    TaskCompletionListener listener =
        unused -> {
          synchronized (completed) {
            completed.set(true);
            // Spark's JDBC writer sets this count when it has committed. Any other task that
            // returns may have caught the kill's exception, and left rows out.
            if (task.taskMetrics().outputMetrics().recordsWritten() > 0) {
              unmark(task);
            }
          }
        };
    task.addTaskCompletionListener(listener);
    synchronized (completed) {
      if (!completed.get()) {
        mark(task);
      }
      return !completed.get();
    }
  }

  private static void unmark(TaskContext task) {
    try {
      REASON.set(task, Option.empty());
    } catch (IllegalAccessException e) {
      throw new IllegalStateException(e);
    }
  }
}
