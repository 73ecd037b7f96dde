package io.gpuguard.it.remote;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URL;
import java.net.URLClassLoader;
import org.apache.spark.TaskContext;

/** Classes of the released spark-rapids jar that RAPIDS_JAR names. */
public final class Rapids {
  static final ClassLoader LOADER = loader(Rapids.class.getClassLoader());

  /** The semaphore needs natives that only spark-rapids' own build of cuDF has. */
  private static final ClassLoader WITH_ITS_OWN_CUDF =
      loader(
          new ClassLoader(Rapids.class.getClassLoader()) {
            @Override
            protected Class<?> loadClass(String name, boolean resolve)
                throws ClassNotFoundException {
              if (name.startsWith("ai.rapids.")) {
                throw new ClassNotFoundException(name);
              }
              return super.loadClass(name, resolve);
            }

            @Override
            public URL getResource(String name) {
              return name.endsWith(".so") ? null : super.getResource(name);
            }
          });

  private Rapids() {}

  private static ClassLoader loader(ClassLoader parent) {
    // The jar keeps its classes in a folder for each Spark version.
    String jar = "jar:file:" + System.getenv("RAPIDS_JAR") + "!/";
    try {
      URL[] folders = {new URL(jar + "spark-shared/"), new URL(jar + "spark355/"), new URL(jar)};
      return new URLClassLoader(folders, parent);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /**
   * Takes a permit of its GpuSemaphore, which a completion listener gives back. The first call
   * loads its natives.
   */
  public static void acquireGpuSemaphore(TaskContext task) throws ReflectiveOperationException {
    Class<?> type = WITH_ITS_OWN_CUDF.loadClass("com.nvidia.spark.rapids.GpuSemaphore$");
    type.getMethod("acquireIfNecessary", TaskContext.class)
        .invoke(type.getField("MODULE$").get(null), task);
  }
}
