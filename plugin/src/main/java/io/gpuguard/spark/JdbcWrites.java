package io.gpuguard.spark;

import org.apache.spark.TaskContext;

/** Spark's JDBC writer commits each partition in one transaction, and asks nobody first. */
public final class JdbcWrites {

  private JdbcWrites() {}

  /** Whether the task's commit has begun. Such a task has no result but its success. */
  public static boolean hasCommitted(TaskContext task, StackTraceElement[] stack) {
    int writer = SparkFrame.WRITES_OVER_JDBC.placeIn(stack);
    // The writer sets this count just after its commit.
    boolean counted = task.taskMetrics().outputMetrics().recordsWritten() > 0;
    if (writer >= 0) {
      return counted || (writer > 0 && stack[writer - 1].getMethodName().equals("commit"));
    }
    return counted
        && JobAction.nameIn(task.getLocalProperty(JobAction.SCOPE)).equals("foreachPartition")
        && task.isCompleted();
  }
}
