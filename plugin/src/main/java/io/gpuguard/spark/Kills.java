package io.gpuguard.spark;

import java.lang.reflect.Field;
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

  /** The same, but a task that reads no more rows and returns is a success. */
  public static void markUntilItCompletes(TaskContext task) {
    if (task instanceof TaskContextImpl && !task.isInterrupted()) {
      mark(task);
      TaskCompletionListener unmark =
          completed -> {
            try {
              REASON.set(completed, Option.empty());
            } catch (IllegalAccessException e) {
              throw new IllegalStateException(e);
            }
          };
      task.addTaskCompletionListener(unmark);
    } else {
      mark(task);
    }
  }
}
