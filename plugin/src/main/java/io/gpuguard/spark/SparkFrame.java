package io.gpuguard.spark;

import java.util.Arrays;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.IntStream;
import org.apache.spark.SparkConf;

/** The methods of Spark's that the plugin looks for in stacks. Each is checked at start. */
public enum SparkFrame {
  READS_A_LOCAL_CHECKPOINT(
      "rdd.LocalCheckpointRDD",
      "compute",
      "waiting for a checkpoint's block that a drain is moving"),
  MAKES_THE_EXECUTOR("executor.Executor", "<init>", "seeing a later plugin's failed start"),
  WAITS_AT_A_BARRIER("BarrierTaskContext", "runBarrier", "seeing a stall at a barrier"),
  STARTS_A_RECEIVER(
      "streaming.receiver.ReceiverSupervisor", "startReceiver", "telling a receiver from a stall"),
  AWAITS_A_RECEIVER(
      "streaming.receiver.ReceiverSupervisor",
      "awaitTermination",
      "telling a receiver from a stall"),
  CHOOSES_A_TASK("scheduler.TaskSetManager", "dequeueTaskFromList", Feature.EXCLUSIONS.phrase),
  WRITES_OVER_JDBC(
      "sql.execution.datasources.jdbc.JdbcUtils$",
      "savePartition",
      "sparing a task that has committed over JDBC"),
  AWAITS_SHUFFLE_BLOCKS(
      "storage.ShuffleBlockFetcherIterator", "next", "telling a shuffle fetch from a stuck task");

  final String method;
  private final String type;
  private final String purpose;

  SparkFrame(String type, String method, String purpose) {
    this.type = "org.apache.spark." + type;
    this.method = method;
    this.purpose = purpose;
  }

  public boolean isIn(StackTraceElement[] stack) {
    return placeIn(stack) >= 0;
  }

  /** The innermost frame's index, or -1. */
  int placeIn(StackTraceElement[] stack) {
    return IntStream.range(0, stack.length)
        .filter(
            i -> stack[i].getClassName().equals(type) && stack[i].getMethodName().equals(method))
        .findFirst()
        .orElse(-1);
  }

  /** What doesn't work on this Spark, each with the reason. */
  static Map<String, String> missing() {
    Map<String, String> missing = new TreeMap<>();
    for (SparkFrame frame : values()) {
      if (frame.isInAModuleThatIsThere() && !exists(frame.type, frame.method)) {
        missing.put(
            frame.purpose, "this Spark differs: it has no " + frame.type + "." + frame.method);
      }
    }
    return missing;
  }

  private boolean isInAModuleThatIsThere() {
    return type.contains(".sql.")
        ? exists("org.apache.spark.sql.SparkSession", "<init>")
        : !type.contains(".streaming.")
            || exists("org.apache.spark.streaming.StreamingContext", "<init>");
  }

  static boolean exists(String type, String method) {
    try {
      Class<?> found = Class.forName(type, false, SparkConf.class.getClassLoader());
      return method.equals("<init>")
          || Arrays.stream(found.getDeclaredMethods())
              .anyMatch(one -> one.getName().equals(method));
    } catch (ClassNotFoundException | LinkageError absent) {
      return false;
    }
  }
}
