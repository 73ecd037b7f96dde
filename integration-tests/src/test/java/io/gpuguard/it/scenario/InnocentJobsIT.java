package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Postgres;
import io.gpuguard.it.harness.SharedServer;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.function.MapFunction;
import org.apache.spark.api.java.function.MapPartitionsFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What one job's trouble must not do to another. */
class InnocentJobsIT {
  @ParameterizedTest(name = "excludeOnFailure: {0}")
  @ValueSource(booleans = {false, true})
  void aPlainBugMakesOnlyItsOwnPartitionWait(boolean sparkExcludes) throws Exception {
    try (Cluster cluster =
        SharedServer.fair(Cluster.withGpus(2, 1))
            .set("spark.excludeOnFailure.enabled", sparkExcludes)
            .set("spark.excludeOnFailure.task.maxTaskAttemptsPerExecutor", 4)
            .set("spark.excludeOnFailure.task.maxTaskAttemptsPerNode", 4)
            .set("spark.scheduler.excludeOnFailure.unschedulableTaskSetTimeout", "1s")
            .set("spark.task.maxFailures", sparkExcludes ? 5 : 4)
            .start()) {
      cluster.awaitExecutors(2);
      Marks marks = cluster.marks();
      Future<?> busy =
          cluster
              .numbers(1)
              .foreachAsync(
                  i -> {
                    marks.set("busy");
                    marks.await("done");
                  });
      marks.await("busy");
      Future<?> buggy = cluster.numbers(1).map(i -> 1 / i).collectAsync();
      Cluster.await()
          .until(
              () ->
                  cluster.log.text().contains("waits for an executor other than")
                      || cluster.seen.charged.get() > 2);
      cluster.run(4, i -> {});
      assertThat(cluster.log.text())
          .contains("waits for an executor other than")
          .doesNotContain("failed at");
      if (sparkExcludes) {
        // Spark's own list has counted the failures behind the plugin's.
        Cluster.await().until(() -> cluster.seen.charged.get() == 4);
        marks.set("done");
        assertThatThrownBy(() -> buggy.get(1, TimeUnit.MINUTES))
            .hasStackTraceContaining("cannot run anywhere");
      } else {
        assertThatThrownBy(() -> buggy.get(1, TimeUnit.MINUTES)).hasStackTraceContaining("by zero");
      }
      marks.set("done");
      busy.get();
    }
  }

  @Test
  void aLocalCheckpointThatCannotBeSavedIsCountedAndNamedInTheJobsError() throws Exception {
    try (Cluster cluster = new Cluster(1, 1).start()) {
      JavaRDD<Integer> kept = cluster.numbers(3).map(i -> i);
      kept.rdd().localCheckpoint();
      kept.count();
      cluster.runOnce(Faults::killAndFail);
      JsonNode incident = cluster.assertOneCleanHalt();
      assertThat(incident.at("/drain/checkpointBlocksLost").asInt()).isEqualTo(3);
      assertThatThrownBy(kept::collect)
          .hasStackTraceContaining("could not save 3 blocks")
          .hasStackTraceContaining(incident.get("id").asText());
    }
  }

  @Test
  void withNoLogAJdbcTaskThatHasCommittedIsNotRunAgain() throws Exception {
    try (Postgres postgres = new Postgres();
        Cluster cluster =
            new Cluster(1, 2).withoutDriverLog().set("watchdog.interval", 0).start()) {
      Marks marks = cluster.marks();
      // The check of the next task's result is the first to find this fault.
      Dataset<Long> rows =
          SparkSession.builder()
              .getOrCreate()
              .range(0, 2000, 1, 40)
              .map(
                  (MapFunction<Long, Long>)
                      value -> {
                        if (value == 1025 && marks.set("fault")) {
                          Faults.killContext();
                        }
                        return value;
                      },
                  Encoders.LONG());
      assertThat(postgres.writeAndReadBack(rows)).hasSize(2000).doesNotHaveDuplicates();
      cluster.assertOneCleanHalt();
    }
  }

  @Test
  void withNoLogAJdbcTaskThatCommitsAfterItWasStoppedIsNotRunAgain() throws Exception {
    try (Postgres postgres = new Postgres();
        Cluster cluster =
            new Cluster(1, 2).withoutDriverLog().set("watchdog.interval", 0).start()) {
      Marks marks = cluster.marks();
      // Partition 1 has read its input before the writer starts, so no read shows it the kill.
      MapPartitionsFunction<Long, Long> readAhead =
          values -> {
            List<Long> all = new ArrayList<>();
            values.forEachRemaining(all::add);
            TaskContext task = TaskContext.get();
            if (task.partitionId() == 1 && marks.set("read")) {
              while (!task.isInterrupted()) {
                Thread.yield();
              }
            } else if (task.partitionId() == 0) {
              marks.await("read");
              if (marks.set("fault")) {
                Faults.killContext();
              }
            }
            return all.iterator();
          };
      Dataset<Long> rows =
          SparkSession.builder()
              .getOrCreate()
              .range(0, 100, 1, 2)
              .mapPartitions(readAhead, Encoders.LONG());
      assertThat(postgres.writeAndReadBack(rows)).hasSize(100).doesNotHaveDuplicates();
      cluster.assertOneCleanHalt();
    }
  }
}
