package io.gpuguard.it.comparison;

import static java.util.stream.Collectors.toList;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Postgres;
import io.gpuguard.it.harness.SocketSink;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.UUID;
import java.util.stream.LongStream;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.NullWritable;
import org.apache.hadoop.mapreduce.lib.output.TextOutputFormat;
import org.apache.spark.BarrierTaskContext;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.function.MapFunction;
import org.apache.spark.api.java.function.MapGroupsWithStateFunction;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.Trigger;
import scala.Tuple2;

/**
 * Jobs that {@link Choices} do not make. They pass the numbers below {@link #ROWS} through a
 * computation, and what is read back from their sinks.
 */
final class Workloads {
  static final int ROWS = 600;
  static final List<Long> RIGHT = LongStream.range(0, ROWS).boxed().collect(toList());

  enum Kind {
    OLD_HADOOP_API,
    NEW_HADOOP_API,
    RELIABLE_CHECKPOINT,
    LOCAL_CHECKPOINT,
    LOCAL_CHECKPOINT_OF_A_DATAFRAME,
    REPARTITION,
    BARRIER_COLLECT,
    BARRIER_SAVE,
    BARRIER_SOCKET,
    STATEFUL_STREAM,
    DIVISION_BY_ZERO;

    /**
     * Spark aborts these when a rank's executor is lost, and the plugin must not run them again.
     */
    boolean cannotRunTwice() {
      return this == BARRIER_SAVE || this == BARRIER_SOCKET;
    }
  }

  private final Cluster cluster;
  final Postgres postgres;
  final SparkSession session = SparkSession.builder().getOrCreate();

  Workloads(Cluster cluster, Postgres postgres) {
    this.cluster = cluster;
    this.postgres = postgres;
    cluster.spark.setCheckpointDir("checkpoints://" + cluster.marks().file("checkpoints"));
    session
        .conf()
        .set(
            "spark.sql.streaming.checkpointLocation",
            "checkpoints://" + cluster.marks().file("state"));
  }

  /** The sink belongs to the caller, who reads it even if the job fails. */
  List<Long> run(Kind kind, Gpus gpu, SocketSink sink) throws Exception {
    String path = cluster.marks().file("output").getPath();
    switch (kind) {
      case OLD_HADOOP_API:
        numbers(gpu, 6).saveAsTextFile(path);
        return linesIn(path);
      case NEW_HADOOP_API:
        numbers(gpu, 6)
            .mapToPair(n -> new Tuple2<>(NullWritable.get(), new LongWritable(n)))
            .saveAsNewAPIHadoopFile(
                path, NullWritable.class, LongWritable.class, TextOutputFormat.class);
        return linesIn(path);
      case RELIABLE_CHECKPOINT:
      case LOCAL_CHECKPOINT:
        return checkpointed(gpu, kind == Kind.LOCAL_CHECKPOINT);
      case LOCAL_CHECKPOINT_OF_A_DATAFRAME:
        return session
            .range(0, ROWS, 1, 6)
            .localCheckpoint()
            .map((MapFunction<Long, Long>) gpu::compute, Encoders.LONG())
            .collectAsList();
      case REPARTITION:
        return repartitioned(gpu);
      case BARRIER_COLLECT:
        return ranks(gpu).mapPartitions(Workloads::meetAtTheEnd).collect();
      case BARRIER_SAVE:
        ranks(gpu)
            .map(
                n -> {
                  if (n % (ROWS / 2) == 1) {
                    gpu.outlastAnotherRanksFault(TaskContext.getPartitionId());
                  }
                  return n;
                })
            .saveAsTextFile(path);
        return linesIn(path);
      case BARRIER_SOCKET:
        return sentTo(sink, ranks(gpu));
      case STATEFUL_STREAM:
        return streamed(gpu, path);
      default:
        return numbers(gpu, 6).map(n -> n + 0 / (n - 250)).collect();
    }
  }

  private JavaRDD<Long> numbers(Gpus gpu, int partitions) {
    return cluster.spark.parallelize(RIGHT, partitions).map(gpu::compute);
  }

  private JavaRDD<Long> ranks(Gpus gpu) {
    return cluster
        .barrier(2, () -> {})
        .flatMap(
            rank -> LongStream.range(rank * ROWS / 2, (rank + 1) * ROWS / 2).boxed().iterator())
        .map(gpu::compute);
  }

  /** As training does. A job can't be run again once one rank has returned. */
  private static Iterator<Long> meetAtTheEnd(Iterator<Long> rows) {
    List<Long> all = new ArrayList<>();
    rows.forEachRemaining(all::add);
    BarrierTaskContext.get().barrier();
    return all.iterator();
  }

  private static List<Long> sentTo(SocketSink sink, JavaRDD<Long> numbers) {
    sink.sendAll(numbers);
    return sink.received();
  }

  private static List<Long> linesIn(String path) throws IOException {
    List<Long> read = new ArrayList<>();
    for (File part : new File(path).listFiles((dir, name) -> name.startsWith("part-"))) {
      Files.readAllLines(part.toPath()).forEach(line -> read.add(Long.valueOf(line)));
    }
    return read;
  }

  private List<Long> checkpointed(Gpus gpu, boolean local) {
    JavaRDD<Long> kept = local ? cluster.spark.parallelize(RIGHT, 6).map(n -> n) : numbers(gpu, 6);
    if (local) {
      kept.rdd().localCheckpoint();
    } else {
      kept.checkpoint();
    }
    try {
      kept.count();
      return kept.map(gpu::compute).collect();
    } finally {
      kept.unpersist(false);
    }
  }

  /**
   * The last stage's input is indeterminate, so one failed fetch would fail the job. Its tasks work
   * before they read.
   */
  private List<Long> repartitioned(Gpus gpu) {

    JavaRDD<Long> dealt = cluster.spark.parallelize(RIGHT, 6).repartition(6).repartition(6);
    return new SlowToRead(dealt, gpu).toJavaRDD().collect();
  }

  /** Each of two batches adds half of a key to that key's state. */
  private List<Long> streamed(Gpus gpu, String path) throws Exception {
    Path input = Files.createDirectory(Paths.get(path));
    for (String batch : Arrays.asList("a", "b")) {
      Files.write(input.resolve(batch), RIGHT.stream().map(String::valueOf).collect(toList()));
    }
    MapGroupsWithStateFunction<String, String, Long, Long> sum =
        (key, values, state) -> {
          boolean second = state.exists();
          state.update((second ? state.get() : 0) + gpu.compute(Long.parseLong(key)));
          return second ? state.get() / 2 : -1;
        };
    String table = "t" + UUID.randomUUID().toString().replace("-", "");
    session
        .readStream()
        .option("maxFilesPerTrigger", 1)
        .textFile(path)
        .groupByKey((MapFunction<String, String>) line -> line, Encoders.STRING())
        .mapGroupsWithState(sum, Encoders.LONG(), Encoders.LONG())
        .writeStream()
        .format("memory")
        .queryName(table)
        .outputMode("update")
        .trigger(Trigger.AvailableNow())
        .start()
        .awaitTermination();
    return session.table(table).where("value >= 0").as(Encoders.LONG()).collectAsList();
  }
}
