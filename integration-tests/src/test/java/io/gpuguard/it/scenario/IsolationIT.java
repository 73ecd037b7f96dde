package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.SharedCluster;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.it.remote.Saboteur;
import java.io.IOException;
import java.util.concurrent.Future;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.function.VoidFunction;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A shared server: one executor, FAIR pools, and the wrong task noticing first. */
class IsolationIT extends SharedCluster {

  @BeforeAll
  static void start() throws IOException {
    cluster =
        new Cluster(1, 5)
            .set("spark.scheduler.mode", "FAIR")
            .set("spark.speculation", true)
            .start();
  }

  private static Future<?> inPool(String pool, int partitions, VoidFunction<Integer> work) {
    cluster.spark.setLocalProperty("spark.scheduler.pool", pool);
    return cluster.numbers(partitions).foreachAsync(work);
  }

  /** Long tasks, which are the first to notice a dead context unless they swallow its errors. */
  private static Future<?> healthyJob(int partitions, Marks marks, boolean swallow) {
    return inPool(
        "healthy",
        partitions,
        i -> {
          marks.set(i + " on " + Saboteur.executor.executorID());
          Faults.keepUsingGpu(swallow, () -> marks.isSet("over"));
        });
  }

  private static void awaitHealthyTasks(int partitions, Marks marks) throws Exception {
    for (int i = 0; i < partitions; i++) {
      marks.await(i + " on " + Saboteur.executor.executorID());
    }
  }

  @ParameterizedTest(name = "nobody throws: {0}")
  @ValueSource(booleans = {false, true})
  @Tag("slow")
  void onlyTheBadJobFails(boolean silent) throws Exception {
    Marks marks = cluster.marks();
    Future<?> healthy = healthyJob(4, marks, silent);
    Future<?> bad =
        inPool(
            "bad",
            1,
            i -> {
              if (TaskContext.get().attemptNumber() < 2) {
                awaitHealthyTasks(4, marks);
              }
              Faults.killContext();
              Faults.workFor(silent ? Long.MAX_VALUE : 30);
              Faults.useGpu();
            });
    try {
      assertThatThrownBy(bad::get).cause().hasMessageContaining("partition 0, which faulted alone");
    } finally {
      marks.set("over");
    }
    healthy.get();
    cluster.settle();
    assertThat(cluster.seen.incidents).hasSizeBetween(4, 5);
    assertThat(cluster.seen.charged).hasValue(0);
    JsonNode first = cluster.seen.incidents.get(0);
    assertThat(first.get("tasks")).hasSize(5);
    assertThat(first.get("alone").asBoolean()).isFalse();
    assertThat(first.at("/blame/advice").asText()).contains("Any task that used this executor");
    assertThat(cluster.seen.lastIncident().get("alone").asBoolean()).isTrue();
  }

  @Test
  @Tag("promise")
  void theCulpritIsNamedThoughANeighbourNoticesFirst() {
    Marks marks = cluster.marks();
    Future<?> job =
        inPool(
            "bad",
            4,
            i -> {
              boolean together = TaskContext.get().attemptNumber() < 2;
              marks.set(i + " on " + Saboteur.executor.executorID());
              if (i != 2) {
                Faults.keepUsingGpu(false, () -> !together);
                return;
              } else if (together) {
                awaitHealthyTasks(4, marks);
              }
              Faults.killContext();
              Faults.waitForever();
            });
    assertThatThrownBy(job::get)
        .cause()
        .hasMessageContaining("partition 2, which faulted alone")
        .hasMessageContainingAll("Data: partition 2 of stage", "Next: To name the kernel");
  }

  @Test
  @Tag("slow")
  void aLongJobFinishesBesideJobsThatEachFaultOnce() throws Exception {
    Marks marks = cluster.marks();
    Future<?> healthy = healthyJob(1, marks, false);
    for (int job = 0; job < 4; job++) {
      inPool(
              "flaky",
              1,
              i -> {
                if (TaskContext.get().attemptNumber() == 0) {
                  awaitHealthyTasks(1, marks);
                  Faults.killContext();
                  Faults.waitForever();
                }
              })
          .get();
      if (job == 0) {
        String replacement = cluster.numbers(1).map(i -> Saboteur.executor.executorID()).first();
        assertThat(cluster.stderr(replacement))
            .as("one fault delays no task")
            .doesNotContain("alone");
      }
    }
    marks.set("over");
    healthy.get();
    assertThat(cluster.seen.incidents).hasSize(4);
  }
}
