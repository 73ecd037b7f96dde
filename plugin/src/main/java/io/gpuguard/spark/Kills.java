package io.gpuguard.spark;

import org.apache.spark.TaskContext;

/** Marks a task as killed, so that its next read of a row fails and it can't succeed. */
public final class Kills {
  private Kills() {}

  public static void mark(TaskContext task) {
    task.markInterrupted("spark-gpu-guard found a dead GPU context");
  }
}
