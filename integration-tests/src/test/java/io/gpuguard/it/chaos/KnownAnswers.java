package io.gpuguard.it.chaos;

import static java.util.stream.Collectors.toList;

import io.gpuguard.GpuGuard;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Postgres;
import io.gpuguard.it.harness.SocketSink;
import io.gpuguard.it.remote.Faults;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.Random;
import java.util.stream.LongStream;
import org.apache.commons.io.FileUtils;
import org.apache.spark.HashPartitioner;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.function.MapFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.storage.StorageLevel;
import scala.Tuple2;

/** Jobs that pass the numbers below {@link #ROWS} through the GPU, and should give them back. */
final class KnownAnswers {
  static final int ROWS = 480;
  static final List<Long> RIGHT = LongStream.range(0, ROWS).boxed().collect(toList());

  enum Kind {
    SHUFFLE,
    ADAPTIVE_SQL,
    CACHE_ON_TWO_BRANCHES,
    REPARTITION_IN_ANY_ORDER,
    FILES,
    FILES_BY_COMMITTER_2,
    SENT_BY_THE_TASK,
    SOCKET,
    JDBC,
    RELIABLE_CHECKPOINT
  }

  private static final String[] LEVELS =
      ("MEMORY_ONLY MEMORY_ONLY_2 MEMORY_ONLY_SER MEMORY_ONLY_SER_2 MEMORY_AND_DISK MEMORY_AND_DISK_2 "
              + "MEMORY_AND_DISK_SER MEMORY_AND_DISK_SER_2 DISK_ONLY DISK_ONLY_2 DISK_ONLY_3 OFF_HEAP")
          .split(" ");

  private final Cluster cluster;
  private final ChaoticGpu gpu;
  private final SparkSession session = SparkSession.builder().getOrCreate();

  private final Postgres postgres;

  KnownAnswers(Cluster cluster, ChaoticGpu gpu, Postgres postgres) {
    this.postgres = postgres;
    cluster.spark.setCheckpointDir("checkpoints://" + cluster.marks().file("checkpoints"));
    this.cluster = cluster;
    this.gpu = gpu;
  }

  List<Long> run(Kind kind, Random random) throws Exception {
    ChaoticGpu used = gpu;
    JavaRDD<Long> numbers = cluster.spark.parallelize(RIGHT, 6).map(used::compute);
    switch (kind) {
      case SHUFFLE:
        return numbers
            .mapToPair(n -> new Tuple2<>(n % 7, n))
            .partitionBy(new HashPartitioner(5))
            .values()
            .map(used::compute)
            .collect();
      case ADAPTIVE_SQL:
        Dataset<Long> joined = rows().join(rows().distinct(), "value").as(Encoders.LONG());
        return joined.map((MapFunction<Long, Long>) used::compute, Encoders.LONG()).collectAsList();
      case CACHE_ON_TWO_BRANCHES:
        return onTwoBranches(
            numbers.persist(StorageLevel.fromString(LEVELS[random.nextInt(LEVELS.length)])), used);
      case REPARTITION_IN_ANY_ORDER:
        // With one last task, Spark can always roll the job back.
        return numbers
            .repartition(6)
            .mapPartitions(KnownAnswers::inAnyOrder)
            .repartition(6)
            .map(used::compute)
            .coalesce(1)
            .collect();
      case SOCKET:
        return toASocket(verified(numbers));
      case JDBC:
        return distinct(
            postgres.writeAndReadBack(
                session.createDataset(verified(numbers).rdd(), Encoders.LONG())));
      case RELIABLE_CHECKPOINT:
        JavaRDD<Long> kept = verified(numbers);
        kept.checkpoint();
        kept.first();
        return kept.collect();
      case SENT_BY_THE_TASK:
        return sentOut(numbers);
      default:
        return throughFiles(kind == Kind.FILES ? 1 : 2);
    }
  }

  private JavaRDD<Long> verified(JavaRDD<Long> numbers) {
    return gpu.hasALog
        ? numbers
        : numbers.map(
            n -> {
              GpuGuard.verify();
              return n;
            });
  }

  private static List<Long> toASocket(JavaRDD<Long> numbers) throws IOException {
    try (SocketSink sink = new SocketSink()) {
      sink.sendAll(numbers);
      return distinct(sink.received());
    }
  }

  /**
   * A task that meets the fault, or whose executor is killed, sends its rows again on stock Spark
   * too.
   */
  private static List<Long> distinct(List<Long> rows) {
    return rows.stream().distinct().collect(toList());
  }

  private Dataset<Long> rows() {
    return session
        .range(0, ROWS, 1, 6)
        .map((MapFunction<Long, Long>) gpu::compute, Encoders.LONG());
  }

  /** One branch works on slowly after caching, while the other is quick to read. */
  private static List<Long> onTwoBranches(JavaRDD<Long> cached, ChaoticGpu used) {
    try {
      JavaRDD<Long> slow =
          cached
              .filter(n -> n % 2 == 0)
              .map(
                  n -> {
                    Faults.workFor(4);
                    return used.compute(n);
                  });
      return slow.union(cached.filter(n -> n % 2 != 0)).collect();
    } finally {
      cached.unpersist(false);
    }
  }

  private static Iterator<Long> inAnyOrder(Iterator<Long> rows) {
    List<Long> all = new ArrayList<>();
    rows.forEachRemaining(all::add);
    Collections.shuffle(all);
    return all.iterator();
  }

  /** The outside system is a folder, and takes a row twice as it does once. */
  private List<Long> sentOut(JavaRDD<Long> numbers) throws IOException {
    File outside = Files.createDirectory(cluster.marks().file("outside").toPath()).toFile();
    numbers.foreachPartition(
        rows -> {
          List<Long> all = new ArrayList<>();
          rows.forEachRemaining(all::add);
          GpuGuard.verify();
          for (long row : all) {
            new File(outside, String.valueOf(row)).createNewFile();
          }
        });
    List<Long> received = Arrays.stream(outside.list()).map(Long::valueOf).collect(toList());
    FileUtils.deleteQuietly(outside);
    return received;
  }

  /** Garbage goes to a folder, or a file, which the task's retry won't write over. */
  private List<Long> throughFiles(int committer) throws IOException {
    File table = cluster.marks().file("table");
    Dataset<Row> written =
        committer == 1
            ? rows().where("value < 80").toDF()
            : rows().selectExpr("value", "value < 0 as wrong");
    written
        .write()
        .option("mapreduce.fileoutputcommitter.algorithm.version", committer)
        .partitionBy(committer == 1 ? new String[0] : new String[] {"wrong"})
        .parquet(table.getPath());
    List<Long> read =
        new ArrayList<>(
            session
                .read()
                .schema("value long")
                .parquet(table.getPath())
                .select("value")
                .as(Encoders.LONG())
                .collectAsList());
    read.addAll(RIGHT.subList(committer == 1 ? 80 : ROWS, ROWS));
    FileUtils.deleteQuietly(table);
    return read;
  }
}
