package io.gpuguard.spark;

import static java.util.stream.Collectors.toList;

import java.lang.reflect.Method;
import java.util.List;
import org.apache.spark.TaskContext;
import org.apache.spark.executor.TaskMetrics;
import org.apache.spark.util.AccumulatorV2;
import org.apache.spark.util.LongAccumulator;
import scala.Option;

/** What Spark counts for a running task, and its mark for a task that is killed. */
public final class TaskInternals {
  static {
    Reflect.method(TaskMetrics.class, "accumulators");
  }

  /** By reflection, because the type of its map differs between releases. */
  private static final Method BY_NAME = Reflect.method(TaskMetrics.class, "nameToAccums");

  private TaskInternals() {}

  /** On an executor, Spark's own accumulators have names only here. */
  @SuppressWarnings("unchecked")
  private static scala.collection.Map<String, Object> sparksOwn(TaskContext task)
      throws ReflectiveOperationException {
    return (scala.collection.Map<String, Object>) BY_NAME.invoke(task.taskMetrics());
  }

  /** Rows, bytes and SQL metrics. Other accumulators are the user's code, and aren't called. */
  public static List<Object> counters(TaskContext task) throws ReflectiveOperationException {
    Option<Object> gcTime = sparksOwn(task).get("internal.metrics.jvmGCTime");
    return Reflect.<AccumulatorV2<?, ?>>list(task.taskMetrics(), "accumulators").stream()
        .filter(counter -> counter instanceof LongAccumulator || isASqlMetric(counter))
        // Each heartbeat brings this up to date, whether or not the task has moved.
        .filter(counter -> !gcTime.contains(counter))
        .map(counter -> (Object) counter.value())
        .collect(toList());
  }

  /** Whether the job's own code has added to an accumulator in this task. */
  public static boolean hasUsersValues(TaskContext task) throws ReflectiveOperationException {
    List<Object> sparks = Reflect.list(sparksOwn(task).values());
    return Reflect.<AccumulatorV2<?, ?>>list(task.taskMetrics(), "accumulators").stream()
        .filter(counter -> !isASqlMetric(counter))
        .filter(counter -> !sparks.contains(counter))
        .anyMatch(counter -> !counter.isZero());
  }

  /** By name, because an executor may run without Spark SQL. Later releases have subclasses. */
  private static boolean isASqlMetric(Object counter) {
    for (Class<?> type = counter.getClass(); type != null; type = type.getSuperclass()) {
      if (type.getName().endsWith(".SQLMetric")) {
        return true;
      }
    }
    return false;
  }

  /** Its next read of a row then fails, and it can't succeed. */
  public static void markKilled(TaskContext task) {
    task.markInterrupted("spark-gpu-guard found a dead GPU context");
  }
}
