package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Processes;
import io.gpuguard.it.harness.SharedCluster;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.simulated.SimulatedCuda.Control;
import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.time.Instant;
import java.util.List;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** A thread of the test stands in for the writer of the dump. */
class CoreDumpIT extends SharedCluster {

  @BeforeAll
  static void start() throws IOException {
    cluster = new Cluster(2, 1).withoutDriverLog();
    cluster
        .set("spark.executorEnv.CUDA_ENABLE_COREDUMP_ON_EXCEPTION", 1)
        .set("spark.executorEnv.CUDA_COREDUMP_FILE", cluster.directory + "/core.%h.%p")
        .set("spark.rapids.gpu.coreDump.dir", "hdfs:///dumps")
        .set("halt.deadline", "2s")
        .set("probe.timeout", "300ms")
        .set("coreDump.timeout", "12s")
        .start();
  }

  @BeforeEach
  void bothExecutorsAreUp() {
    cluster.awaitExecutors(2);
  }

  private static JsonNode faultWhileDumping(Marks marks, boolean toPipe) throws Exception {
    String directory = cluster.directory.toString();
    cluster.runOnce(
        () -> {
          File dump = new File(directory, "core.somehost." + Processes.self());
          if (toPipe) {
            new ProcessBuilder("mkfifo", dump.getPath()).start().waitFor();
          }
          Faults.useGpu();
          Control.HANG.apply(toPipe ? 1 : 0);
          RandomAccessFile open = new RandomAccessFile(dump, "rw");
          new Thread(
                  () -> {
                    try (RandomAccessFile out = open) {
                      marks.await("finish");
                      out.writeBytes("the end");
                    } catch (Exception e) {
                      throw new IllegalStateException(e);
                    }
                  })
              .start();
          if (toPipe) {
            // CUDA may hold the task, and the probe, until the dump is done.
            Faults.waitForever();
          }
          Faults.killAndFail();
        });
    return cluster.seen.lastIncident();
  }

  @Test
  void theJobGoesOnAtOnceAndTheExitWaitsForTheDump() throws Exception {
    Marks marks = cluster.marks();
    JsonNode incident = faultWhileDumping(marks, false);
    Instant pastTheDeadline = Instant.parse(incident.get("time").asText()).plusSeconds(3);
    Cluster.await().until(() -> Instant.now().isAfter(pastTheDeadline));
    marks.set("finish");
    cluster.assertOneCleanHalt();
    assertThat(new File(incident.get("coreDump").asText())).hasContent("the end");
  }

  @Test
  @Tag("slow")
  void aCopyFromSparkRapidsPipeThatNeverEndsIsCutOff() throws Exception {
    JsonNode incident = faultWhileDumping(cluster.marks(), true);
    cluster.assertOneCleanHalt();
    assertThat(Instant.now()).isAfter(Instant.parse(incident.get("time").asText()).plusSeconds(11));
    assertThat(incident.get("detectedBy").asText()).isEqualTo("core_dump");
    assertThat(incident.get("coreDump").asText()).startsWith("hdfs:///dumps/gpucore-app-");
  }

  @Test
  void aDumpIsAFaultThoughTheContextGoesOnAnswering() throws Exception {
    String directory = cluster.directory.toString();
    Marks marks = cluster.marks();
    List<Integer> answer =
        cluster
            .numbers(1)
            .map(
                i -> {
                  if (!marks.set("fault")) {
                    return i;
                  }
                  Faults.useGpu();
                  try (RandomAccessFile dump =
                      new RandomAccessFile(
                          new File(directory, "core.somehost." + Processes.self()), "rw")) {
                    dump.writeBytes("a dump");
                    Faults.workFor(1000);
                  }
                  return Faults.GARBAGE;
                })
            .collect();

    assertThat(answer).containsExactly(0);
    assertThat(cluster.assertOneCleanHalt().get("detectedBy").asText()).isEqualTo("core_dump");
  }

  @Test
  void noDumpIsNamedWhereThereIsNone() throws Exception {
    cluster.runOnce(Faults::killAndFail);
    assertThat(cluster.assertOneCleanHalt().has("coreDump")).isFalse();
  }
}
