package io.gpuguard.spark;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.lang3.reflect.MethodUtils;
import org.apache.spark.SparkContext;
import org.apache.spark.rdd.InputFileBlockHolder$;
import org.apache.spark.scheduler.TaskSchedulerImpl;
import org.apache.spark.scheduler.TaskSetManager;
import org.jspecify.annotations.Nullable;

/** The file that a task is reading, and the files that its partition is made of. */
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

  /**
   * These lead from each kind of partition to its files. By name, because most are in spark-sql.
   */
  private static final String WAYS =
      "files inputPartitions inputPartition parents parentPartition inputSplit serializableHadoopSplit value getPaths getPath filePath";

  private static final int MAX_DEPTH = 12;

  /**
   * In the order in which the task reads them. Empty if it has ended, or reads none that can be
   * named.
   */
  public static List<String> ofPartition(SparkContext spark, long taskId)
      throws ReflectiveOperationException {
    TaskSchedulerImpl scheduler = (TaskSchedulerImpl) spark.taskScheduler();
    Object task;
    synchronized (scheduler) {
      TaskSetManager tasks = scheduler.taskIdToTaskSetManager().get(taskId);
      if (tasks == null) {
        return new ArrayList<>();
      }
      task = tasks.tasks()[tasks.taskInfos().apply(taskId).index()];
    }
    Set<String> files = new LinkedHashSet<>();
    collect(Reflect.field(task, "partition"), files, 0);
    return new ArrayList<>(files);
  }

  private static void collect(Object part, Set<String> files, int depth)
      throws ReflectiveOperationException {
    if (part instanceof scala.collection.Iterable || part instanceof Object[]) {
      for (Object each :
          part instanceof Object[] ? Arrays.asList((Object[]) part) : Reflect.list(part)) {
        collect(each, files, depth + 1);
      }
    } else if (part instanceof org.apache.hadoop.fs.Path) {
      files.add(part.toString());
    } else if (part != null && depth < MAX_DEPTH) {
      for (String way : StringUtils.split(WAYS)) {
        Method next = MethodUtils.getAccessibleMethod(part.getClass(), way);
        if (next != null && way.equals("filePath")) {
          files.add(next.invoke(part).toString());
          return;
        } else if (next != null) {
          collect(next.invoke(part), files, depth + 1);
          return;
        }
      }
    }
  }
}
