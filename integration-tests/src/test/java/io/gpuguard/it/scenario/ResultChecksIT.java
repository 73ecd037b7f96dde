package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.linesOf;

import io.gpuguard.GpuGuard;
import io.gpuguard.it.harness.Artifacts;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.SharedCluster;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.FileSink;
import io.gpuguard.it.remote.HdfsLikeRenames;
import io.gpuguard.it.remote.Marks;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Future;
import org.apache.spark.BarrierTaskContext;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.function.MapFunction;
import org.apache.spark.api.java.function.MapGroupsWithStateFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.Trigger;
import org.apache.spark.util.LongAccumulator;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A task swallows a fault and goes on with garbage. The watchdog is off, so luck can't help. */
class ResultChecksIT extends SharedCluster {
  private static final String COMMITTER = "mapreduce.fileoutputcommitter.algorithm.version";
  private static SparkSession session;
  private Marks marks;

  @BeforeAll
  static void start() throws IOException {
    cluster =
        new Cluster(2, 1)
            .withoutDriverLog()
            .apart()
            .set("watchdog.interval", 0)
            .set("spark.sql.shuffle.partitions", 1);
    cluster.set("spark.hadoop.fs.checkpoints.impl", HdfsLikeRenames.class.getName());
    cluster.set("spark.sql.warehouse.dir", cluster.directory.resolve("tables")).start();
    session = SparkSession.builder().getOrCreate();
  }

  @BeforeEach
  void bothExecutorsAreUp() {
    cluster.awaitExecutors(2);
    marks = cluster.marks();
  }

  @AfterEach
  void theCheckFoundIt() throws Exception {
    assertThat(cluster.assertOneCleanHalt().get("detectedBy").asText()).isEqualTo("result_check");
  }

  /** The first call with 0 kills the context. */
  private static long onGpu(Marks marks, long value) throws IOException {
    if (value == 0 && marks.set("fault")) {
      Faults.killContext();
    }
    return Faults.compute(value);
  }

  private Dataset<Long> rows() {
    Marks shared = marks;
    return session
        .range(0, 6, 1, 2)
        .map((MapFunction<Long, Long>) i -> onGpu(shared, i), Encoders.LONG());
  }

  private JavaRDD<Long> numbers(int partitions) {
    Marks shared = marks;
    return cluster.numbers(partitions).map(i -> onGpu(shared, i));
  }

  @Test
  @Tag("promise")
  void aTableWhosePartitionShouldBeEmpty() {
    rows().where("value < 0 or value > 3").write().saveAsTable("flagged");
    assertThat(session.table("flagged").as(Encoders.LONG()).collectAsList())
        .containsExactlyInAnyOrder(4L, 5L);
  }

  @Test
  void committerVersion2WithAComputedColumn() {
    String path = marks.file("table").getPath();
    rows()
        .selectExpr("value", "value div 2 as half")
        .write()
        .option(COMMITTER, 2)
        .partitionBy("half")
        .parquet(path);
    assertThat(session.read().parquet(path).sort("value").collectAsList())
        .hasToString("[[0,0], [1,0], [2,1], [3,1], [4,2], [5,2]]");
  }

  @Test
  void dataSourceV2() {
    File file = marks.file("sink");
    rows()
        .write()
        .format(FileSink.class.getName())
        .option("file", file.getPath())
        .mode("append")
        .save();
    assertThat(linesOf(file)).containsExactlyInAnyOrder("0", "1", "2", "3", "4", "5");
  }

  @Test
  @Tag("promise")
  void aCachedBlockThatIsReadWhileItsTaskWorksOn() throws Exception {
    Marks shared = marks;
    JavaRDD<Long> cached = numbers(1).cache();
    Future<?> first =
        cached.foreachAsync(
            value -> {
              shared.set("cached");
              shared.await("read");
            });
    marks.await("cached");
    cluster.awaitExecutors(2);
    List<Long> read = cached.collect();
    marks.set("read");
    first.get();
    assertThat(read).containsExactly(0L);
  }

  /** The job's copy of the class is another, as in a session of Spark 4. */
  @ParameterizedTest(name = "loaded again: {0}")
  @ValueSource(booleans = {false, true})
  void rowsSentByHandAfterVerify(boolean loadedAgain) {
    GpuGuard.verify();
    File outside = marks.file("outside");
    URL[] jar = {urlOf(Artifacts.plugin())};
    numbers(2)
        .foreachPartition(
            values -> {
              List<String> batch = Arrays.asList("" + values.next());
              ClassLoader loader =
                  loadedAgain ? new URLClassLoader(jar, null) : GpuGuard.class.getClassLoader();
              loader.loadClass(GpuGuard.class.getName()).getMethod("verify").invoke(null);
              Files.write(
                  outside.toPath(), batch, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
            });
    assertThat(linesOf(outside)).containsExactlyInAnyOrder("0", "1");
  }

  private static URL urlOf(String path) {
    try {
      return new File(path).toURI().toURL();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Partition 1 is first computed by the job that writes the checkpoint. */
  @Test
  void aReliableCheckpointOfAPersistedRdd() {
    Marks shared = marks;
    cluster.spark.setCheckpointDir("checkpoints://" + marks.file("checkpoints"));
    JavaRDD<Long> values = cluster.numbers(2).map(i -> onGpu(shared, 1 - i)).cache();
    values.checkpoint();
    values.first();
    assertThat(values.unpersist(true).collect()).containsExactly(1L, 0L);
  }

  @Test
  void anAccumulator() {
    LongAccumulator sum = cluster.spark.sc().longAccumulator();
    numbers(4).foreach(sum::add);
    assertThat(sum.value()).isEqualTo(6);
  }

  @Test
  void aBroadcastJoin() {
    Dataset<Row> joined = session.range(9).toDF("value").join(rows().hint("broadcast"), "value");
    assertThat(joined.as(Encoders.LONG()).collectAsList()).containsExactly(0L, 1L, 2L, 3L, 4L, 5L);
  }

  @Test
  void aBarriersMessage() {
    Marks shared = marks;
    cluster
        .barrier(
            2,
            () -> {
              String own = "" + onGpu(shared, TaskContext.getPartitionId());
              for (String message : BarrierTaskContext.get().allGather(own)) {
                shared.set("heard " + message);
              }
            })
        .repartition(1)
        .count();
    assertThat(marks.isSet("heard 0")).isTrue();
    assertThat(marks.isSet("heard " + Faults.GARBAGE)).isFalse();
    cluster.seen.charged.set(0);
  }

  /** The task writes its state before it is checked, and its retry writes it again. */
  @Test
  void streamingState() throws Exception {
    Marks shared = marks;
    Path input = Files.createDirectory(marks.file("stream").toPath());
    Files.write(input.resolve("a"), Arrays.asList("0"));
    Files.write(input.resolve("b"), Arrays.asList("0"));
    MapGroupsWithStateFunction<String, String, Long, Long> count =
        (key, values, state) -> {
          state.update(onGpu(shared, state.exists() ? state.get() : 0) + 1);
          return state.get();
        };
    session
        .readStream()
        .option("maxFilesPerTrigger", 1)
        .textFile(input.toString())
        .groupByKey((MapFunction<String, String>) line -> line, Encoders.STRING())
        .mapGroupsWithState(count, Encoders.LONG(), Encoders.LONG())
        .writeStream()
        .format("memory")
        .queryName("counts")
        .outputMode("update")
        .trigger(Trigger.AvailableNow())
        .start()
        .awaitTermination();
    assertThat(session.table("counts").collectAsList()).hasToString("[[1], [2]]");
  }
}
