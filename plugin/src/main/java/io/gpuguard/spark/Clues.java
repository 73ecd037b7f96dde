package io.gpuguard.spark;

import java.util.Arrays;
import java.util.HashSet;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.commons.lang3.ThreadUtils;
import org.apache.spark.TaskContext;
import org.apache.spark.scheduler.SparkListenerJobStart;
import org.jspecify.annotations.Nullable;

/** What the names of Spark's threads, frames and loggers tell. None of this can fail to link. */
public final class Clues {
  /** Spark knows only a pod's address, so this names the node. */
  public static final String HOST_VARIABLE = "SPARK_GPU_GUARD_HOST";

  private static final Pattern TASK_THREAD = Pattern.compile(" in stage (\\d{1,9})\\.\\d+ \\(TID ");

  private Clues() {}

  /** A streaming receiver or a continuous query may rightly wait for ever. */
  public static boolean waitsForInput(TaskContext task, StackTraceElement[] stack) {
    return Boolean.parseBoolean(task.getLocalProperty("__is_continuous_processing"))
        || isIn(stack, "org.apache.spark.streaming.receiver.ReceiverSupervisor.awaitTermination")
        || isIn(stack, "org.apache.spark.streaming.receiver.ReceiverSupervisor.startReceiver");
  }

  public static boolean isMakingTheExecutor(Thread thread) {
    return isIn(thread.getStackTrace(), "org.apache.spark.executor.Executor.<init>");
  }

  /** Whether this thread has called System.exit while it was making the executor. */
  public static boolean isExitingFromItsStart(Thread thread) {
    return isMakingTheExecutor(thread) && isIn(thread.getStackTrace(), "java.lang.Runtime.exit");
  }

  public static Stream<Thread> pythonFeeders() {
    return ThreadUtils.getAllThreads().stream()
        .filter(thread -> thread.getName().startsWith("stdout writer for "));
  }

  public static boolean waitsAtABarrier(StackTraceElement[] stack) {
    return isIn(stack, "org.apache.spark.BarrierTaskContext.runBarrier");
  }

  private static boolean isIn(StackTraceElement[] stack, String method) {
    return Arrays.stream(stack)
        .anyMatch(frame -> method.equals(frame.getClassName() + "." + frame.getMethodName()));
  }

  /** An executor's backend logs an exception only when it can't register or make the executor. */
  public static boolean isBackend(String logger) {
    return logger.matches("org\\.apache\\.spark\\..*ExecutorBackend");
  }

  /** For a task that failed before Spark gave it a context. Only its thread's name says. */
  public static @Nullable Integer stageOfThisThread() {
    Matcher name = TASK_THREAD.matcher(Thread.currentThread().getName());
    return name.find() ? Integer.valueOf(name.group(1)) : null;
  }

  /** By reflection, because Seq is another type in each Scala version. */
  public static Set<Integer> stageIds(SparkListenerJobStart event) {
    try {
      return new HashSet<>(Reflect.<Integer>list(event, "stageIds"));
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("SparkListenerJobStart has no stageIds", e);
    }
  }
}
