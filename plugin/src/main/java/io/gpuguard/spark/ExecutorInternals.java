package io.gpuguard.spark;

import io.gpuguard.support.Optionally;
import java.util.concurrent.atomic.AtomicReference;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.rdd.InputFileBlockHolder$;
import org.jspecify.annotations.Nullable;

/** What an executor needs from Spark's private API. */
public final class ExecutorInternals {
  private static final Pattern TASK_THREAD = Pattern.compile(" in stage (\\d{1,9})\\.\\d+ \\(TID ");

  private @Nullable ThreadLocal<?> inputBlocks;

  public ExecutorInternals() {
    new Optionally("can't name tasks' input files on this version of Spark")
        .run(
            () -> {
              Object holder = InputFileBlockHolder$.MODULE$;
              inputBlocks = (ThreadLocal<?>) Reflect.field(holder, "inputBlock");
            });
  }

  /** {@link PluginContext#hostname} throws on an executor, which listens on no RPC port. */
  public static String host(PluginContext context) {
    // On Kubernetes, Spark knows only the pod's address.
    String node = System.getenv("SPARK_GPU_GUARD_HOST");
    if (node != null && !node.trim().isEmpty()) {
      return node.trim();
    }
    return context.executorID().equals("driver")
        ? context.hostname()
        : SparkEnv.get().blockManager().blockManagerId().host();
  }

  /** For a task that failed before Spark gave it a context. Only its thread's name says. */
  public static @Nullable Integer stageOfThisThread() {
    Matcher name = TASK_THREAD.matcher(Thread.currentThread().getName());
    return name.find() ? Integer.valueOf(name.group(1)) : null;
  }

  /** Call on a task's thread. Any thread can later give the result to {@link #inputFile}. */
  public @Nullable Object inputOfThisThread() {
    return inputBlocks == null ? null : inputBlocks.get();
  }

  public static @Nullable String inputFile(@Nullable Object input)
      throws ReflectiveOperationException {
    Object block = input == null ? null : ((AtomicReference<?>) input).get();
    String path = block == null ? "" : Reflect.field(block, "filePath").toString();
    return path.isEmpty() ? null : path;
  }
}
