package io.gpuguard.spark;

import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.spark.TaskContext;
import org.apache.spark.scheduler.SparkListenerJobStart;
import org.apache.spark.scheduler.StageInfo;
import org.apache.spark.storage.RDDInfo;
import org.jspecify.annotations.Nullable;

/**
 * Draws conclusions from the names of Spark's threads, stack frames and loggers, and from its loss
 * reasons. Nothing here links against Spark's private classes.
 */
public final class Introspection {
  /** Spark knows only a pod's address, so this names the node. */
  public static final String HOST_VARIABLE = "SPARK_GPU_GUARD_HOST";

  private static final Pattern TASK_THREAD = Pattern.compile(" in stage (\\d{1,9})\\.\\d+ \\(TID ");

  private static final Pattern RDD_BLOCK = Pattern.compile("rdd_\\d+_\\d+");

  /** The wordings of standalone, YARN and Kubernetes. The executor's own output may follow them. */
  private static final Pattern EXIT_CODE =
      Pattern.compile(
          "(?:Command exited with code|Exit status:|exited with exit code) (-?\\d{1,9})");

  /**
   * The reasons of intended removals. Parking is left out, because it decommissions an executor
   * without ending it.
   */
  private static final Pattern INTENDED =
      Pattern.compile("(?i)killed by driver|decommission(?!: spark-gpu-guard)|preempted");

  private Introspection() {}

  /**
   * Whether Spark started the thread, as it does a task's own and the one that feeds its Python
   * worker.
   */
  public static boolean servesOneTask(Thread thread) {
    return thread.getClass().getName().startsWith("org.apache.spark.");
  }

  /** The block that Spark could not find, if it threw this for a local checkpoint. */
  public static @Nullable String missingCheckpointBlock(@Nullable Throwable thrown) {
    if (thrown == null || !SparkFrame.READS_A_LOCAL_CHECKPOINT.isIn(thrown.getStackTrace())) {
      return null;
    }
    Matcher block = RDD_BLOCK.matcher(String.valueOf(thrown.getMessage()));
    return block.find() ? block.group() : null;
  }

  /** A streaming receiver or a continuous query may rightly wait for ever. */
  public static boolean waitsForInput(TaskContext task, StackTraceElement[] stack) {
    return Boolean.parseBoolean(task.getLocalProperty("__is_continuous_processing"))
        || SparkFrame.AWAITS_A_RECEIVER.isIn(stack)
        || SparkFrame.STARTS_A_RECEIVER.isIn(stack);
  }

  /** Whether this thread has called System.exit while it was making the executor. */
  public static boolean isExitingFromItsStart(Thread thread) {
    StackTraceElement[] stack = thread.getStackTrace();
    return SparkFrame.MAKES_THE_EXECUTOR.isIn(stack)
        && Arrays.toString(stack).contains("java.lang.Runtime.exit(");
  }

  /** An executor's backend logs an exception only when it can't register or make the executor. */
  public static boolean isBackend(String logger) {
    return logger.matches("org\\.apache\\.spark\\..*ExecutorBackend");
  }

  /** For a task that failed before Spark gave it a context. Only its thread's name says. */
  public static @Nullable Integer stageOf(Thread thread) {
    Matcher name = TASK_THREAD.matcher(thread.getName());
    return name.find() ? Integer.valueOf(name.group(1)) : null;
  }

  /** Call on a task's thread. */
  public static void checkThreadName(TaskContext task) throws NoSuchFieldException {
    if (!Objects.equals(stageOf(Thread.currentThread()), task.stageId())) {
      throw new NoSuchFieldException("the name of a task's thread has no stage");
    }
  }

  /** Spark tells a listener why an executor was lost only as text, of its own writing. */
  public static @Nullable Integer exitCode(String lossReason) {
    Matcher code = EXIT_CODE.matcher(lossReason);
    return code.find() ? Integer.valueOf(code.group(1)) : null;
  }

  /** Whether Spark or the cluster manager meant to end the executor, whatever it then died of. */
  public static boolean wasIntended(String lossReason) {
    Matcher code = EXIT_CODE.matcher(lossReason);
    return INTENDED
        .matcher(code.find() ? lossReason.substring(0, code.start()) : lossReason)
        .find();
  }

  public static Set<Integer> stageIds(SparkListenerJobStart event) {
    return new HashSet<>(list(event, "stageIds"));
  }

  public static boolean hasABarrier(SparkListenerJobStart event) {
    return Introspection.<StageInfo>list(event, "stageInfos").stream()
        .flatMap(stage -> Introspection.<RDDInfo>list(stage, "rddInfos").stream())
        .anyMatch(RDDInfo::isBarrier);
  }

  /** By reflection, because Seq is another type in each Scala version. */
  private static <T> List<T> list(Object owner, String method) {
    try {
      return Reflect.list(owner, method);
    } catch (ReflectiveOperationException e) {
      throw new LinkageError(owner.getClass().getSimpleName() + " has no " + method, e);
    }
  }
}
