package io.gpuguard.spark;

import static java.util.stream.Collectors.toList;

import java.util.List;
import org.apache.spark.TaskContext;
import org.apache.spark.executor.TaskMetrics;
import org.apache.spark.util.AccumulatorV2;
import org.apache.spark.util.LongAccumulator;

/** What Spark counts for a running task. */
public final class Counters {
  static {
    Reflect.method(TaskMetrics.class, "accumulators");
  }

  private Counters() {}

  /** Rows, bytes and SQL metrics. Other accumulators are the user's code, and aren't called. */
  public static List<Object> of(TaskContext task) throws ReflectiveOperationException {
    return Reflect.<AccumulatorV2<?, ?>>list(task.taskMetrics(), "accumulators").stream()
        .filter(
            counter ->
                counter instanceof LongAccumulator
                    || counter.getClass().getName().endsWith(".SQLMetric"))
        // Each heartbeat brings this up to date, whether or not the task has moved.
        .filter(
            counter ->
                !task.taskMetrics()
                    .nameToAccums()
                    .get("internal.metrics.jvmGCTime")
                    .contains(counter))
        .map(counter -> (Object) counter.value())
        .collect(toList());
  }

  /** Whether the job's own code has added to an accumulator in this task. */
  public static boolean hasUsersValues(TaskContext task) throws ReflectiveOperationException {
    // Spark's own have no names on an executor.
    List<Object> sparks = Reflect.list(task.taskMetrics().nameToAccums().values());
    return Reflect.<AccumulatorV2<?, ?>>list(task.taskMetrics(), "accumulators").stream()
        .filter(counter -> !counter.getClass().getName().endsWith(".SQLMetric"))
        .filter(counter -> !sparks.contains(counter))
        .anyMatch(counter -> !counter.isZero());
  }
}
