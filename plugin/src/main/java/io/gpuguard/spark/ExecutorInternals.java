package io.gpuguard.spark;

import io.gpuguard.support.Optionally;
import java.io.File;
import java.io.IOException;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.Set;
import java.util.concurrent.atomic.AtomicReference;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.apache.hadoop.util.ShutdownHookManager;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.rdd.InputFileBlockHolder$;
import org.apache.spark.storage.BlockManager;
import org.apache.spark.storage.BlockReplicationPolicy;
import org.jspecify.annotations.Nullable;

/** What an executor needs from Spark's private API. */
public final class ExecutorInternals {
  static final String HOST = "SPARK_GPU_GUARD_HOST";

  private static final String REPLICATION_POLICY = "blockReplicationPolicy";
  private static final int FIRST_PRIORITY = 1000;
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
    String node = System.getenv(HOST);
    if (node != null && !node.trim().isEmpty()) {
      return node.trim();
    }
    return context.executorID().equals("driver")
        ? context.hostname()
        : SparkEnv.get().blockManager().blockManagerId().host();
  }

  /** Under spark.local.dir, which the cluster manager clears even after a halt. */
  public static File scratchDirectory() throws IOException {
    File parent = SparkEnv.get().blockManager().diskBlockManager().localDirs()[0];
    return Files.createTempDirectory(parent.toPath(), "gpu-guard-").toFile();
  }

  /**
   * Runs the check each time that a block has been computed and is about to be copied to a peer.
   */
  public static void beforeReplication(Runnable check) {
    new Optionally("can't probe before a cached block is replicated on this Spark")
        .run(
            () -> {
              BlockManager blocks = SparkEnv.get().blockManager();
              // Null in local mode, which has no peers.
              Object policy = Reflect.field(blocks, REPLICATION_POLICY);
              if (policy != null) {
                // A proxy, because its one method takes a Seq.
                InvocationHandler checking =
                    (proxy, method, arguments) -> {
                      check.run();
                      return method.invoke(policy, arguments);
                    };
                Class<?>[] type = {BlockReplicationPolicy.class};
                FieldUtils.writeField(
                    blocks,
                    REPLICATION_POLICY,
                    Proxy.newProxyInstance(type[0].getClassLoader(), type, checking),
                    true);
              }
            });
  }

  /** As Spark kills a task: its next read of a row fails. */
  public static void markKilled(TaskContext task) {
    task.markInterrupted("its executor's GPU context is dead");
  }

  /** Hadoop runs its hooks in turn, and Spark's are one of them, of priority 40. */
  public static void addFirstShutdownHook(Runnable hook) {
    ShutdownHookManager.get().addShutdownHook(hook, FIRST_PRIORITY);
  }

  /** Whether this thread has called System.exit while it was making the executor. */
  public static boolean isExitingFromItsStart(Thread thread) {
    Set<String> frames =
        Arrays.stream(thread.getStackTrace())
            .map(frame -> frame.getClassName() + "." + frame.getMethodName())
            .collect(Collectors.toSet());
    return frames.contains("java.lang.Runtime.exit")
        && frames.contains("org.apache.spark.executor.Executor.<init>");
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
