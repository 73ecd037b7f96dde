package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.SharedCluster;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.api.java.UDF1;
import org.apache.spark.sql.streaming.StreamingQuery;
import org.apache.spark.sql.streaming.Trigger;
import org.apache.spark.sql.types.DataTypes;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import scala.Tuple2;

/** Other ways that people use Spark. */
class WorkloadsIT extends SharedCluster {
  private static SparkSession session;

  @BeforeAll
  static void start() throws IOException {
    cluster =
        new Cluster(2, 1)
            .set("spark.sql.shuffle.partitions", 3)
            .set("spark.sql.adaptive.enabled", true)
            .start();
    session = SparkSession.builder().getOrCreate();
  }

  @BeforeEach
  void freshFault() throws Exception {
    cluster.awaitExecutors(2);
    Marks marks = cluster.marks();
    session
        .udf()
        .register(
            "on_gpu",
            (UDF1<Long, Long>)
                value -> {
                  if (marks.set("fault")) {
                    Faults.killAndFail();
                  }
                  return value;
                },
            DataTypes.LongType);
  }

  @Test
  void sqlWithAdaptiveExecution() throws Exception {
    String parquet = cluster.directory.resolve("table").toString();
    cluster.spark.setJobGroup("etl", "nightly load, password=hunter2");
    session.range(0, 100, 1, 2).write().parquet(parquet);
    session.read().parquet(parquet).createOrReplaceTempView("numbers");
    assertThat(
            session
                .sql("select sum(on_gpu(id)) from numbers group by id % 2 order by 1")
                .collectAsList())
        .hasToString("[[2450], [2500]]");
    cluster.spark.clearJobGroup();
    JsonNode incident = cluster.assertOneCleanHalt();
    assertThat(incident.at("/tasks/0/inputFile").asText()).contains("/table/part-");
    assertThat(incident.at("/exception/message").asText())
        .isEqualTo("cuCtxSynchronize failed with code 700");
    // Spark 4 gives an adaptive stage the call site of its own thread pool, which is left out.
    String callSite = session.version().startsWith("3.") ? "from .* at .*, " : "";
    assertThat(cluster.log.text())
        .containsPattern(
            "Whose: stage \\d+, job \\d+, group etl, SQL execution \\d+, "
                + callSite
                + "described as nightly load, password=\\*+\\(redacted\\)");
  }

  @Test
  void structuredStreaming() throws Exception {
    Path input = Files.createDirectory(cluster.directory.resolve("stream"));
    Files.write(input.resolve("a"), Arrays.asList("1", "2"));
    Files.write(input.resolve("b"), Arrays.asList("30"));
    StreamingQuery query =
        session
            .readStream()
            .option("maxFilesPerTrigger", 1)
            .text(input.toString())
            .selectExpr("sum(on_gpu(cast(value as long)))")
            .writeStream()
            .format("memory")
            .queryName("total")
            .outputMode("complete")
            .trigger(Trigger.AvailableNow())
            .start();
    query.awaitTermination();
    assertThat(session.table("total").collectAsList()).hasToString("[[33]]");
    assertThat(cluster.assertOneCleanHalt().at("/work/0/streamingQueryId").asText())
        .isEqualTo(query.id().toString());
  }

  @Test
  void aBarrierMapStageRunsAgainWhole() throws Exception {
    assertThat(
            barrier()
                .mapToPair(i -> new Tuple2<>(0, i + 1))
                .reduceByKey(Integer::sum, 1)
                .values()
                .collect())
        .containsExactly(3);
    cluster.assertOneCleanHalt();
  }

  private static JavaRDD<Integer> barrier() {
    Marks marks = cluster.marks();
    return cluster.barrier(
        2,
        () -> {
          if (TaskContext.getPartitionId() == 0 && marks.set("fault")) {
            Faults.killAndFail();
          }
        });
  }
}
