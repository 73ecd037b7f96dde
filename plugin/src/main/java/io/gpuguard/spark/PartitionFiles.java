package io.gpuguard.spark;

import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.lang3.reflect.MethodUtils;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.TaskSchedulerImpl;
import org.apache.spark.scheduler.TaskSetManager;

/** The files that a running task's partition is made of, as the driver's scheduler knows them. */
public final class PartitionFiles {
  /**
   * These lead from each kind of partition to its files. By name, because most are in spark-sql.
   */
  private static final String WAYS =
      "files inputPartitions inputPartition parents parentPartition inputSplit serializableHadoopSplit value getPaths getPath filePath";

  private static final int MAX_DEPTH = 12;

  private PartitionFiles() {}

  /**
   * In the order in which the task reads them. Empty if it has ended, or reads none that can be
   * named.
   */
  public static List<String> of(SparkContext spark, long taskId)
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
