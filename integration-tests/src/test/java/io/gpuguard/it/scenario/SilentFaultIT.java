package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.SharedCluster;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.it.remote.Saboteur;
import io.gpuguard.simulated.Workload;
import java.io.File;
import java.io.IOException;
import java.util.Arrays;
import java.util.Map;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.util.TaskCompletionListener;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import scala.Tuple2;

/** Faults that only the watchdog finds, and faults at awkward moments of a job. */
class SilentFaultIT extends SharedCluster {

  @BeforeAll
  static void start() throws IOException {
    cluster =
        new Cluster(2, 2)
            .withoutDriverLog()
            .set("spark.shuffle.readHostLocalDisk", false)
            .set("verifyResults", false)
            .set("spark.task.maxFailures", 1)
            .set("maxIncidentsPerPartition", 4)
            .start();
  }

  @Test
  void swallowedByUserCode() throws Exception {
    cluster.runOnce(
        () -> {
          Faults.killContext();
          Faults.waitForever();
        });
    assertThat(assertWatchdogHalt().findValuesAsText("partition")).contains("1");
  }

  @Test
  void returnedByNoCallWhileTheExecutorIsIdle() throws Exception {
    Marks marks = cluster.marks();
    cluster.runOnce(
        () ->
            new Thread(
                    () -> {
                      try {
                        marks.await("idle");
                        Faults.useGpu();
                        Workload.launchIllegalWrite();
                      } catch (Exception e) {
                        throw new IllegalStateException(e);
                      }
                    })
                .start());
    marks.set("idle");
    assertThat(assertWatchdogHalt().get("tasks")).isEmpty();
    cluster.run(4, i -> Faults.useGpu());
  }

  @Test
  void inAReducerWhoseExecutorHoldsMapOutput() throws Exception {
    cluster.awaitExecutors(2);
    Marks marks = cluster.marks();
    JavaPairRDD<Integer, Integer> sums =
        cluster
            .numbers(12)
            .flatMapToPair(
                i -> {
                  marks.set("mapped on " + Saboteur.executor.executorID());
                  if (!marks.set("mapped " + i)) {
                    marks.set("mapped again");
                  }
                  return Arrays.asList(new Tuple2<>(0, i), new Tuple2<>(1, 1), new Tuple2<>(2, -i))
                      .iterator();
                })
            .reduceByKey(Integer::sum, 3)
            .mapValues(
                sum -> {
                  if (marks.isSet("mapped on " + Saboteur.executor.executorID())
                      && marks.set("fault")) {
                    Faults.killAndFail();
                  }
                  return sum;
                });
    Map<Integer, Integer> answer = sums.collectAsMap();
    assertThat(answer).containsEntry(0, 66).containsEntry(1, 12).containsEntry(2, -66).hasSize(3);
    cluster.assertOneCleanHalt();
    // A quick retry can fetch from the executor before it is gone. A second job can't.
    assertThat(sums.collectAsMap()).isEqualTo(answer);
    assertThat(marks.isSet("mapped again")).isTrue();
  }

  @Test
  void justAfterATaskHasCommittedItsFiles() throws Exception {
    Marks marks = cluster.marks();
    File output = marks.file("output");
    cluster
        .numbers(3)
        .map(
            i -> {
              if (i == 1 && marks.set("fault")) {
                TaskContext.get()
                    .addTaskCompletionListener(
                        (TaskCompletionListener)
                            ended -> {
                              File[] committed =
                                  new File(output, "_temporary/0")
                                      .listFiles((dir, name) -> name.matches("task_.*1"));
                              marks.file("committed " + committed.length).mkdir();
                              Faults.killAndFail();
                            });
              }
              return i;
            })
        .saveAsTextFile(output.getPath());
    cluster.assertOneCleanHalt();
    assertThat(marks.isSet("committed 1")).isTrue();
    assertThat(cluster.spark.textFile(output.getPath()).collect())
        .containsExactlyInAnyOrder("0", "1", "2");
  }

  private static JsonNode assertWatchdogHalt() throws Exception {
    JsonNode incident = cluster.assertOneCleanHalt();
    assertThat(incident.get("detectedBy").asText()).isEqualTo("watchdog");
    assertThat(incident.get("cudaName").asText()).isEqualTo("CUDA_ERROR_ILLEGAL_ADDRESS");
    return incident;
  }
}
