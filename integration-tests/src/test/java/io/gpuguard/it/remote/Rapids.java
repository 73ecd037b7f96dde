package io.gpuguard.it.remote;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URL;
import java.net.URLClassLoader;
import org.apache.spark.TaskContext;

/** Classes of the released spark-rapids jar that RAPIDS_JAR names. */
public final class Rapids {
  static final ClassLoader LOADER = loader();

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
   * Takes a permit of its GpuSemaphore, which a completion listener gives back. The first call
   * loads its natives.
   */
  public static void acquireGpuSemaphore(TaskContext task) throws ReflectiveOperationException {
    Class<?> type = LOADER.loadClass("com.nvidia.spark.rapids.GpuSemaphore$");
    type.getMethod("acquireIfNecessary", TaskContext.class)
        .invoke(type.getField("MODULE$").get(null), task);
  }
}
