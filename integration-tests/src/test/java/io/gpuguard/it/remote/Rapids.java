package io.gpuguard.it.remote;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URL;
import java.net.URLClassLoader;
import org.apache.commons.lang3.reflect.MethodUtils;
import org.apache.spark.TaskContext;
import org.apache.spark.util.TaskCompletionListener;

/** Classes of the released spark-rapids jar that RAPIDS_JAR names. */
public final class Rapids {
  static final ClassLoader LOADER = loader();

  private static Object semaphore;

  private Rapids() {}

  private static ClassLoader loader() {
    // The jar keeps its classes in a folder for each Spark version.
    String jar = "jar:file:" + System.getenv("RAPIDS_JAR") + "!/";
    try {
      URL[] folders = {new URL(jar + "spark-shared/"), new URL(jar + "spark355/"), new URL(jar)};
      return new URLClassLoader(folders, Rapids.class.getClassLoader());
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /**
   * Takes the one permit of the PrioritySemaphore on which its GpuSemaphore waits, and has a
   * completion listener give it back. GpuSemaphore itself also calls cudaSetDevice.
   */
  public static void acquireGpuSemaphore(TaskContext task) throws ReflectiveOperationException {
    Object permits = semaphore();
    MethodUtils.invokeMethod(permits, "acquire", 1, 0L, task.taskAttemptId());
    task.addTaskCompletionListener(
        (TaskCompletionListener)
            done -> {
              try {
                MethodUtils.invokeMethod(permits, "release", 1);
              } catch (ReflectiveOperationException e) {
                throw new LinkageError("release", e);
              }
            });
  }

  private static synchronized Object semaphore() throws ReflectiveOperationException {
    if (semaphore == null) {
      semaphore =
          LOADER
              .loadClass("com.nvidia.spark.rapids.PrioritySemaphore")
              .getConstructors()[0]
              .newInstance(1, 0L, scala.math.Ordering.Long$.MODULE$);
    }
    return semaphore;
  }
}
