package io.gpuguard.spark;

import java.lang.reflect.Field;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.spark.rdd.InputFileBlockHolder$;
import org.jspecify.annotations.Nullable;

/** Spark's note of the file that a task is reading. */
public final class InputFiles {
  private static final Field NOTES = Reflect.declared(InputFileBlockHolder$.class, "inputBlock");

  private InputFiles() {}

  /** Call on a task's thread. Any thread can later give the result to {@link #nameIn}. */
  public static Object noteOfThisThread() throws IllegalAccessException {
    return ((ThreadLocal<?>) NOTES.get(InputFileBlockHolder$.MODULE$)).get();
  }

  public static @Nullable String nameIn(Object note) throws IllegalAccessException {
    Object block = ((AtomicReference<?>) note).get();
    String path = block == null ? "" : Reflect.field(block, "filePath").toString();
    return path.isEmpty() ? null : path;
  }
}
