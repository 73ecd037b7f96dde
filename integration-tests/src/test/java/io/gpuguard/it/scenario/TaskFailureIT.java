package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;

import ai.rapids.cudf.Cuda;
import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.it.harness.Artifacts;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.SharedCluster;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.it.remote.OrdinaryFailure;
import io.gpuguard.it.remote.Saboteur;
import io.gpuguard.it.remote.TypedFailure;
import java.io.File;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.io.Serializable;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.concurrent.Future;
import org.apache.spark.TaskContext;
import org.apache.spark.shuffle.MetadataFetchFailedException;
import org.junit.jupiter.api.Assumptions;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** A task fails and the context is dead. Nothing else probes, so the failure hooks must see it. */
class TaskFailureIT extends SharedCluster {

  @BeforeAll
  static void start() throws IOException {
    cluster =
        new Cluster(2, 2)
            .withoutDriverLog()
            .set("watchdog.interval", 0)
            .set("verifyResults", false)
            .set("spark.task.maxFailures", 1)
            .set("maxIncidentsPerPartition", 4)
            .start();
  }

  @ParameterizedTest
  @EnumSource
  void fatalType(TypedFailure shape) throws Exception {
    cluster.runOnce(shape.fault);
    assertHalt("exception", 700);
  }

  @ParameterizedTest
  @EnumSource(mode = EnumSource.Mode.EXCLUDE, names = "QUOTED_MESSAGE")
  void ordinaryType(OrdinaryFailure failure) throws Exception {
    cluster.runOnce(
        () -> {
          Faults.killContext();
          failure.raise();
        });
    assertThat(cluster.assertOneCleanHalt().get("detectedBy").asText()).isEqualTo("probe");
  }

  @Test
  void realCudfNativeCode() throws Exception {
    Assumptions.assumeFalse(
        new File("/dev/nvidiactl").exists(), "with a driver, this call succeeds");
    Assumptions.assumeFalse(
        Artifacts.cudf().contains("22.08"), "its natives need a driver to load");
    cluster.runOnce(() -> Cuda.freeZero());
    JsonNode incident = assertHalt("exception", 35);
    assertThat(incident.at("/exception/stack").asText()).contains("Cuda.freeZero(Native Method)");
    assertThat(incident.at("/blame/target").asText()).isEqualTo("host");
    assertThat(incident.at("/missing/rmm").asText()).isEqualTo("the job has not initialised RMM");
  }

  @Test
  void fetchFailure() throws Exception {
    cluster.runOnce(
        () -> {
          Faults.killContext();
          throw new MetadataFetchFailedException(0, 0, "lost");
        });
    assertThat(assertHalt("probe", 700).at("/exception/type").asText()).contains("FetchFailed");
  }

  @Test
  void taskBeingKilled() throws Exception {
    Marks marks = cluster.marks();
    Future<?> job =
        cluster
            .numbers(1)
            .foreachAsync(
                i -> {
                  if (TaskContext.get().attemptNumber() == 0) {
                    Faults.killContext();
                    Files.write(
                        marks.file("id").toPath(),
                        Arrays.asList("" + TaskContext.get().taskAttemptId()));
                    marks.set("running");
                    Faults.waitForever();
                  }
                });
    marks.await("running");
    cluster
        .spark
        .sc()
        .killTaskAttempt(
            Long.parseLong(Files.readAllLines(marks.file("id").toPath()).get(0)), true, "test");
    job.get();
    assertThat(assertHalt("probe", 700).at("/exception/type").asText())
        .contains("InterruptedException");
  }

  @Test
  void taskThatCannotBeDeserialised() throws Exception {
    Poison poison = new Poison(cluster.marks(), true);
    assertThat(cluster.spark.parallelize(Arrays.asList(poison), 1).count()).isOne();
    assertThat(assertHalt("exception", 700).get("tasks")).isEmpty();
  }

  @Test
  void resultThatCannotBeSerialised() throws Exception {
    Marks marks = cluster.marks();
    assertThat(cluster.numbers(1).map(i -> new Poison(marks, false)).collect()).hasSize(1);
    assertThat(assertHalt("exception", 700).at("/tasks/0/reporter").asBoolean()).isTrue();
  }

  @Test
  void manyTasksFailingAtOnceGiveOneHalt() throws Exception {
    cluster.awaitExecutors(2);
    Marks marks = cluster.marks();
    cluster.run(
        4,
        i -> {
          if (marks.set("started " + i)) {
            String executor = Saboteur.executor.executorID();
            boolean victim = i == 0 && marks.set("victim " + executor);
            marks.set("ready " + i);
            for (int other = 0; other < 4; other++) {
              marks.await("ready " + other);
            }
            if (victim || marks.isSet("victim " + executor)) {
              Faults.killAndFail();
            }
          }
        });
    JsonNode incident = assertHalt("probe", 700);
    assertThat(incident.get("tasks")).hasSize(2);
    assertThat(cluster.stderr(incident.get("executorId").asText()))
        .containsOnlyOnce("spark-gpu-guard: halting executor");
  }

  private static JsonNode assertHalt(String detectedBy, int code) throws Exception {
    JsonNode incident = cluster.assertOneCleanHalt();
    assertThat(incident.get("detectedBy").asText()).isEqualTo(detectedBy);
    assertThat(incident.get("cudaCode").asInt()).isEqualTo(code);
    return incident;
  }

  private static final class Poison implements Serializable {
    private final Marks marks;
    private final boolean onRead;

    Poison(Marks marks, boolean onRead) {
      this.marks = marks;
      this.onRead = onRead;
    }

    private void readObject(ObjectInputStream in) throws IOException, ClassNotFoundException {
      in.defaultReadObject();
      failOnce(onRead);
    }

    private void writeObject(ObjectOutputStream out) throws IOException {
      failOnce(!onRead);
      out.defaultWriteObject();
    }

    private void failOnce(boolean now) throws IOException {
      if (now && Saboteur.executor != null && marks.set("fault")) {
        throw Faults.fatal();
      }
    }
  }
}
