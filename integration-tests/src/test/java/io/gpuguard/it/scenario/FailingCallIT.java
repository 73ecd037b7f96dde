package io.gpuguard.it.scenario;

import static java.util.stream.Collectors.toList;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.it.harness.Artifacts;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Postgres;
import io.gpuguard.it.harness.SharedCluster;
import io.gpuguard.it.harness.SocketSink;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.HdfsLikeRenames;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.it.remote.Route;
import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.SimulatedCuda.Control;
import io.gpuguard.simulated.Workload;
import java.io.IOException;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.LongStream;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.Assumptions;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Tasks ignore CUDA's errors and never call verify(). The watchdog is off, so only the driver's log
 * can help.
 */
class FailingCallIT extends SharedCluster {
  private static final List<Long> ROWS = LongStream.range(0, 40).boxed().collect(toList());

  private Marks marks;

  @BeforeAll
  static void start() throws IOException {
    cluster =
        new Cluster(2, 1)
            .apart()
            .set("watchdog.interval", 0)
            .set("spark.hadoop.outputCommitCoordination.enabled", false);
    cluster.set("spark.hadoop.fs.checkpoints.impl", HdfsLikeRenames.class.getName()).start();
  }

  @BeforeEach
  void bothExecutorsAreUp() {
    cluster.awaitExecutors(2);
    marks = cluster.marks();
  }

  private JavaRDD<Long> numbers(Route route) {
    Marks shared = marks;
    return cluster.spark.parallelize(ROWS, 4).map(value -> route.compute(shared, value));
  }

  private JsonNode assertHeldIn(String function) throws Exception {
    JsonNode incident = cluster.assertOneCleanHalt();
    assertThat(incident.get("detectedBy").asText()).isEqualTo("driver_log");
    assertThat(incident.get("cudaCode").asInt()).isEqualTo(700);
    assertThat(incident.get("cudaFunction").asText()).isEqualTo(function);
    assertThat(incident.has("jobsThatMayHaveSentWrongRows")).isFalse();
    return incident;
  }

  @Test
  @Tag("promise")
  void noGarbageReachesASocketAndTheIncidentNamesTheLine() throws Exception {
    try (SocketSink sink = new SocketSink()) {
      sink.sendAll(numbers(Route.PRIMARY_CONTEXT));
      assertThat(sink.received()).hasSameElementsAs(ROWS);
    }
    JsonNode incident = assertHeldIn("cuCtxSynchronize");
    assertThat(incident.at("/tasks/0/reporter").asBoolean()).isTrue();
    assertThat(incident.at("/tasks/0/partition").asInt()).isZero();
    assertThat(incident.at("/exception/stack").asText())
        .containsSubsequence("Workload.synchronize(Native Method)", "Route.compute(Route.java:");
    assertThat(cluster.seen.removals.get(incident.get("executorId").asText()).get(0))
        .contains("FailingCallIT.java:");
  }

  @ParameterizedTest
  @EnumSource(names = {"POPPED_CONTEXT", "RESET_AFTERWARDS"})
  void whateverTheTaskDoesWithItsContext(Route route) throws Exception {
    assertThat(numbers(route).collect()).isEqualTo(ROWS);
    assertHeldIn("cuCtxSynchronize");
  }

  @Test
  void aCallThatLogsNoCodeHasGotAwayAndStillLetsNoGarbageOut() throws Exception {
    try (SocketSink sink = new SocketSink()) {
      sink.sendAll(numbers(Route.ONLY_THE_FIRST_LINE_IS_LOGGED));
      assertThat(sink.received()).hasSameElementsAs(ROWS);
    }
    JsonNode incident = cluster.assertOneCleanHalt();
    assertThat(incident.get("cudaCode").asInt()).as("from the probe").isEqualTo(700);
    assertThat(incident.has("jobsThatMayHaveSentWrongRows")).isTrue();
  }

  @ParameterizedTest(name = "met by the task: {0}")
  @ValueSource(booleans = {true, false})
  void outOfMemoryIsAFaultIfTheDriverCallsItSticky(boolean metByTheTask) throws Exception {
    cluster.runOnce(
        () -> {
          Faults.useGpu();
          Control.KILL.apply(2);
          if (metByTheTask) {
            Faults.useGpu();
          }
        });
    assertThat(cluster.assertOneCleanHalt().get("cudaCode").asInt()).isEqualTo(2);
  }

  @Test
  void aLogThatIsSilentAboutAFaultVouchesForNothing() throws Exception {
    Marks shared = marks;
    assertThat(
            cluster
                .spark
                .parallelize(ROWS, 4)
                .map(
                    value -> {
                      Faults.useGpu();
                      if (value == 9 && shared.set("fault")) {
                        Control.STICKY_LINES.apply(2);
                        return Route.PRIMARY_CONTEXT.fault(value);
                      }
                      return value;
                    })
                .collect())
        .isEqualTo(ROWS);
    assertThat(cluster.assertOneCleanHalt().has("jobsThatMayHaveSentWrongRows")).isTrue();
  }

  @Test
  void jdbc() throws Exception {
    try (Postgres postgres = new Postgres()) {
      SparkSession session = SparkSession.builder().getOrCreate();
      assertThat(
              postgres.writeAndReadBack(
                  session.createDataset(numbers(Route.PRIMARY_CONTEXT).rdd(), Encoders.LONG())))
          .containsExactlyInAnyOrderElementsOf(ROWS);
    }
    assertHeldIn("cuCtxSynchronize");
  }

  @Test
  void aReliableCheckpointAndACommitWithNoCoordination() throws Exception {
    cluster.spark.setCheckpointDir("checkpoints://" + marks.file("checkpoints"));
    JavaRDD<Long> values = numbers(Route.PRIMARY_CONTEXT);
    values.checkpoint();
    values.first();
    assertThat(values.collect()).isEqualTo(ROWS);
    assertHeldIn("cuCtxSynchronize");
    forgetEarlierTests();
    bothExecutorsAreUp();
    String path = marks.file("table").getPath();
    numbers(Route.PRIMARY_CONTEXT).filter(value -> value < 0).saveAsTextFile(path);
    assertThat(cluster.spark.textFile(path).collect()).isEmpty();
    assertHeldIn("cuCtxSynchronize");
  }

  @Test
  void aThreadThatTheJvmDoesNotKnow() throws Exception {
    Marks shared = marks;
    cluster.runOnce(
        () -> {
          SimulatedCuda.load();
          Workload.faultOnANativeThread(0);
          shared.set("returned");
        });
    assertHeldIn("cuCtxSynchronize");
    assertThat(marks.isSet("returned")).isFalse();
  }

  @Test
  void cudfsOwnExceptionDescribesItsFaultAndCannotBeCaught() throws Exception {
    Assumptions.assumeFalse(
        Artifacts.cudf().contains("22.08"), "its runtime checks the driver before it starts it");
    Marks shared = marks;
    cluster.runOnce(
        () -> {
          Control.FAIL_INIT.apply(700);
          try {
            ai.rapids.cudf.Cuda.freeZero();
          } catch (RuntimeException e) {
            shared.set("caught");
          }
        });
    JsonNode incident = cluster.assertOneCleanHalt();
    assertThat(incident.get("detectedBy").asText()).isEqualTo("exception");
    assertThat(incident.get("cudaCode").asInt()).isEqualTo(700);
    assertThat(incident.at("/exception/type").asText()).endsWith("CudaFatalException");
    assertThat(marks.isSet("caught")).isFalse();
  }

  @Test
  void otherLinesAndCodesHoldNothing() throws Exception {
    cluster.runOnce(
        () -> {
          Faults.useGpu();
          for (String line :
              Arrays.asList(
                  "No sticky error detected",
                  "Sticky error detected, it says here",
                  "Returning 999 (CUDA_ERROR_UNKNOWN) from cuMemAlloc_v2",
                  "Returning 100 (CUDA_ERROR_NO_DEVICE) from cuInit",
                  "Returning 700 from cuCtxSynchronize",
                  "Returning 7000 (CUDA_ERROR_ILLEGAL_ADDRESS) from cuCtxSynchronize",
                  "note: Returning 700 (CUDA_ERROR_ILLEGAL_ADDRESS) from cuCtxSynchronize")) {
            Workload.log(line);
          }
          for (int i = 0; i < 100_000; i++) {
            Workload.log("Returning 2 (CUDA_ERROR_OUT_OF_MEMORY) from cuMemAlloc_v2");
          }
        });
    assertThat(cluster.seen.incidents).isEmpty();
    // After a 999 that executor's log no longer vouches for anything, so the other tests get new
    // ones.
    Set<String> used = new HashSet<>(cluster.seen.added);
    used.removeAll(cluster.seen.removals.keySet());
    for (String executor : used) {
      cluster.signal(executor, "KILL");
    }
    Cluster.await().until(() -> cluster.seen.removals.keySet().containsAll(used));
  }

  @Test
  void aResultDoesNotWaitForABlockedProbe() throws Exception {
    Marks shared = marks;
    cluster.run(
        1,
        i -> {
          Faults.useGpu();
          Control.HANG.apply(1);
          new Thread(
                  () -> {
                    try {
                      shared.await("done");
                      Control.HANG.apply(0);
                      shared.set("unblocked");
                    } catch (Exception e) {
                      throw new IllegalStateException(e);
                    }
                  })
              .start();
        });
    marks.set("done");
    marks.await("unblocked");
    assertThat(cluster.seen.incidents).isEmpty();
  }
}
