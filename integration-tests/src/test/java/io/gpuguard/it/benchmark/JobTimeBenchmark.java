package io.gpuguard.it.benchmark;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.it.harness.Artifacts;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import java.io.File;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.function.MapFunction;
import org.apache.spark.api.java.function.MapPartitionsFunction;
import org.apache.spark.api.python.SimplePythonFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.execution.python.UserDefinedPythonFunction;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.util.TaskCompletionListener;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import scala.Tuple2;

/** Job time lost to one fault, on two executors of four cores. A new application for each run. */
@Timeout(value = 2, unit = TimeUnit.HOURS)
class JobTimeBenchmark {
  private static final int ROUNDS = Integer.getInteger("rounds", 3);
  private static final int SLOTS = 8;
  private static final int MAPS = 48;
  private static final int REDUCERS = 16;
  private static final long TASK_MILLIS = 3000;
  private static final long FAULT_AFTER_MILLIS = 1000;
  private static final List<Subject> SUBJECTS = Arrays.asList(Subject.SPARK_RAPIDS, Subject.GUARD);

  /** As spark-rapids has, for the four tasks of an executor. */
  private static final Semaphore PERMITS = new Semaphore(2, true);

  private interface Job {
    void run(Cluster cluster, Marks marks) throws Exception;
  }

  private final Figures figures = new Figures();
  private final Map<String, List<Double>> times = new LinkedHashMap<>();

  /** With no fault and no plugin. Not the median, because the first run also warms the driver. */
  private final Map<String, Double> fastest = new HashMap<>();

  @Test
  void compare() throws Exception {
    for (int round = 0; round < ROUNDS; round++) {
      measure("Short reducers", shuffle(TASK_MILLIS, TASK_MILLIS, 24), SUBJECTS);
      measure("Long reducers", shuffle(100, 20_000, 24), SUBJECTS);
      measure("A write with permits", (cluster, marks) -> write(cluster, marks, true), SUBJECTS);
      measure(
          "A write under the driver's lock",
          (cluster, marks) -> write(cluster, marks, false),
          SUBJECTS);
      measure("A Python UDF", JobTimeBenchmark::pythonUdf, SUBJECTS);
    }
    print();
  }

  @Test
  void otherJobs() throws Exception {
    List<Subject> drain = Arrays.asList(Subject.GUARD);
    for (int round = 0; round < ROUNDS; round++) {
      measure("SQL join", JobTimeBenchmark::sqlJoin, SUBJECTS);
      measure("A tenth of the map time", shuffle(TASK_MILLIS / 10, TASK_MILLIS, 24), drain);
      measure("The same, ten times the bytes", shuffle(TASK_MILLIS / 10, TASK_MILLIS, 240), drain);
    }
    print();
  }

  private void print() throws Exception {
    Figures.print(
        "",
        "| Job, subject | With no fault, ms | Lost, ms | Map tasks run again | Fetch failures | Until its removal, ms | Until a replacement, ms | Drain, ms | Drain, MB |",
        "|---|---|---|---|---|---|---|---|---|");
    for (String row : times.keySet()) {
      double clean = fastest.get(row.split(";")[0]);
      figures.add(row + "clean", clean);
      times.get(row).forEach(millis -> figures.add(row + "lost", millis - clean));
      StringBuilder line = new StringBuilder("| " + row + " |");
      for (String column : "clean lost again fetch gone replaced drain megabytes".split(" ")) {
        line.append(" ").append(figures.spread(row + column)).append(" |");
      }
      Figures.print(line.toString());
    }
  }

  private void measure(String name, Job job, List<Subject> subjects) throws Exception {
    if (!name.matches(System.getProperty("jobs", ".*"))) {
      return;
    }
    fastest.merge(name, time(name, job, Subject.STOCK), Math::min);
    for (Subject subject : subjects) {
      String row = name + "; " + subject;
      times.computeIfAbsent(row, key -> new ArrayList<>()).add(time(row, job, subject));
    }
  }

  private double time(String row, Job job, Subject subject) throws Exception {
    Cluster setUp = new Cluster(2, SLOTS / 2).set("spark.executor.memory", "1g");
    try (Cluster cluster = subject.start(setUp)) {
      Marks marks = cluster.marks();
      cluster.run(
          SLOTS,
          i -> {
            Faults.fatal();
            marks.set("up " + i);
            for (int other = 0; other < SLOTS; other++) {
              marks.await("up " + other);
            }
            work(0);
          });
      if (subject == Subject.STOCK) {
        marks.set("fault");
      }
      long start = System.nanoTime();
      job.run(cluster, marks);
      double millis = Figures.millisSince(start);
      cluster.settle();
      assertThat(marks.isSet("fault")).isTrue();
      figures.add(
          row + "again", cluster.directory.toFile().list((d, n) -> n.contains(".again ")).length);
      figures.add(row + "fetch", cluster.seen.fetchFailures.get());
      if (cluster.seen.added.size() > 2) {
        figures.add(
            row + "replaced", cluster.seen.lastAddedAt - marks.file("fault").lastModified());
      }
      cluster
          .seen
          .removedAt
          .values()
          .forEach(time -> figures.add(row + "gone", time - marks.file("fault").lastModified()));
      for (JsonNode drain : cluster.seen.drains) {
        figures.add(row + "drain", drain.get("millis").asDouble());
        figures.add(row + "megabytes", drain.get("bytes").asDouble() / 1e6);
      }
      System.out.println(row + ": " + millis + " ms");
      return millis;
    }
  }

  private static Dataset<Long> gpuStep(Marks marks, int tasks, boolean withPermits) {
    MapFunction<Long, Long> step =
        id -> {
          if (withPermits) {
            PERMITS.acquire();
            TaskContext.get()
                .addTaskCompletionListener((TaskCompletionListener) done -> PERMITS.release());
          }
          // The first task to get to work faults, whichever has a permit.
          return (long) workOrFault(marks, 0, TASK_MILLIS) + id;
        };
    return SparkSession.builder()
        .getOrCreate()
        .range(0, tasks, 1, tasks)
        .map(step, Encoders.LONG());
  }

  private static void write(Cluster cluster, Marks marks, boolean withPermits) {
    int tasks = withPermits ? 2 * SLOTS : 3 * SLOTS;
    String path = marks.file("table").getPath();
    Dataset<Long> rows = gpuStep(marks, tasks, withPermits);
    rows.write().parquet(path);
    assertThat(new File(path).list((dir, name) -> name.startsWith("part-"))).hasSize(tasks);
  }

  /**
   * What PySpark builds for udf(abs, "long"). Spark 3 computes its input on a thread of its own.
   */
  private static void pythonUdf(Cluster cluster, Marks marks) throws Exception {
    String python = Artifacts.tool("python-3.5") + "/bin/python";
    byte[] command =
        "cbuiltins\nabs\ncpyspark.sql.types\nLongType\n)R\u0086."
            .getBytes(StandardCharsets.ISO_8859_1);
    SimplePythonFunction function =
        new SimplePythonFunction(
            command, new HashMap<>(), new ArrayList<>(), python, "3.11", new ArrayList<>(), null);
    Dataset<Long> rows = gpuStep(marks, 3 * SLOTS, false);
    rows.sparkSession()
        .udf()
        .registerPython(
            "in_python",
            new UserDefinedPythonFunction("in_python", function, DataTypes.LongType, 100, true));
    assertThat(rows.selectExpr("in_python(value)").collectAsList()).hasSize(3 * SLOTS);
  }

  private static Job shuffle(long mapMillis, long reducerMillis, int megabytesPerExecutor) {
    int bytes = 2_000_000 * megabytesPerExecutor / MAPS / REDUCERS;
    return (cluster, marks) ->
        assertThat(
                cluster
                    .numbers(MAPS)
                    .flatMapToPair(
                        i -> {
                          map(marks, "only", mapMillis);
                          List<Tuple2<Integer, byte[]>> parts = new ArrayList<>();
                          for (int key = 0; key < REDUCERS; key++) {
                            parts.add(new Tuple2<>(key, new byte[bytes]));
                            new Random(i).nextBytes(parts.get(key)._2());
                          }
                          return parts.iterator();
                        })
                    .groupByKey(REDUCERS)
                    .map(group -> workOrFault(marks, group._1(), reducerMillis))
                    .count())
            .isEqualTo(REDUCERS);
  }

  private static void sqlJoin(Cluster cluster, Marks marks) {
    SparkSession session = SparkSession.builder().getOrCreate();
    session.conf().set("spark.sql.adaptive.enabled", true);
    session.conf().set("spark.sql.adaptive.coalescePartitions.enabled", false);
    session.conf().set("spark.sql.autoBroadcastJoinThreshold", -1);
    session.conf().set("spark.sql.shuffle.partitions", REDUCERS);
    Dataset<Long> joined =
        side(session, marks, 20_000)
            .join(side(session, marks, 10_000), "value")
            .as(Encoders.LONG());
    MapPartitionsFunction<Long, Long> afterTheJoin =
        ids -> {
          // As in any job that streams its rows, the fetch begins before the work.
          ids.hasNext();
          workOrFault(marks, TaskContext.getPartitionId(), TASK_MILLIS);
          return ids;
        };
    assertThat(joined.mapPartitions(afterTheJoin, Encoders.LONG()).collectAsList()).hasSize(10_000);
  }

  private static Dataset<Long> side(SparkSession session, Marks marks, int rows) {
    MapPartitionsFunction<Long, Long> slowly =
        ids -> {
          map(marks, "of " + rows, TASK_MILLIS);
          return ids;
        };
    return session.range(0, rows, 1, 2 * SLOTS).mapPartitions(slowly, Encoders.LONG());
  }

  /** By a name, because under adaptive execution a stage that runs again has a new id. */
  private static void map(Marks marks, String stage, long millis) throws Exception {
    TaskContext task = TaskContext.get();
    work(millis);
    if (!marks.set("map " + stage + " " + task.partitionId())) {
      marks.set("again " + task.taskAttemptId());
    }
  }

  private static int workOrFault(Marks marks, int partition, long millis) throws Exception {
    work(FAULT_AFTER_MILLIS);
    if (partition == 0 && marks.set("fault")) {
      Faults.killContext();
    }
    work(millis - FAULT_AFTER_MILLIS);
    return partition;
  }

  /** Fails as cuDF would, which is the one way that spark-rapids' hook notices. */
  private static void work(long millis) throws InterruptedException {
    long end = System.nanoTime() + millis * 1_000_000;
    try {
      Faults.keepUsingGpu(false, () -> System.nanoTime() >= end);
    } catch (IllegalStateException dead) {
      throw Faults.fatal();
    }
  }
}
