package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.GpuGuard;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.SharedCluster;
import io.gpuguard.it.harness.ShuffleJob;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.simulated.SimulatedCuda.Control;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.Future;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** The driver is slow to answer the probe. Nothing but the tasks' own checks asks it. */
class BlockedProbeIT extends SharedCluster {
  @BeforeAll
  static void start() throws IOException {
    cluster =
        new Cluster(2, 1).apart().set("watchdog.interval", 0).set("probe.timeout", "100ms").start();
  }

  @BeforeEach
  void bothExecutorsAreUp() {
    cluster.awaitExecutors(2);
  }

  /** CUDA's calls wait, in the way given, until the mark "answer" is set. */
  private static void block(Marks marks, int how) {
    Faults.useGpu();
    Control.HANG.apply(how);
    new Thread(
            () -> {
              try {
                marks.await("answer");
                Control.KILL.apply(marks.isSet("dead") ? 700 : 0);
                Control.HANG.apply(0);
              } catch (Exception e) {
                throw new IllegalStateException(e);
              }
            })
        .start();
  }

  @Test
  void aLaterHealthyAnswerVouchesForWhatWentBeforeSoTheDrainGoesOn() throws Exception {
    Marks marks = cluster.marks();
    cluster.run(
        2,
        i -> {
          block(marks, 1);
          marks.set("blocked " + i);
          marks.await("blocked " + (1 - i));
        });
    Cluster.await().until(() -> cluster.log.text().contains("results are going unverified"));
    marks.set("answer");
    Cluster.await().until(() -> cluster.metric("executors.probeBlocked") == 0);
    ShuffleJob job = new ShuffleJob(cluster);
    job.reduceWithOneFault();
    assertThat(cluster.assertOneCleanHalt().has("unverified")).isFalse();
    assertThat(job.ranAMapAgain()).isFalse();
  }

  @Test
  void ifTheNextAnswerIsDeadTheIncidentNamesTheTasks() throws Exception {
    Marks marks = cluster.marks();
    cluster.run(1, i -> block(marks, 1));
    marks.set("dead");
    marks.set("answer");
    JsonNode incident = cluster.assertOneCleanHalt();
    assertThat(incident.get("unverified").findValuesAsText("partition")).containsExactly("0");
    assertThat(incident.at("/drain/outcome").asText()).isEqualTo("unverified");
    Cluster.await().until(() -> cluster.log.text().contains("Results may be WRONG"));
  }

  /** Here the confirming call never returns. */
  @Test
  void aStickyCodeInHandLetsNothingThrough() throws Exception {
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
                  Control.HANG.apply(2);
                  Control.KILL.apply(700);
                  return Faults.GARBAGE;
                })
            .collect();
    assertThat(answer).containsExactly(0);
    assertThat(cluster.assertOneCleanHalt().get("cudaCode").asInt()).isEqualTo(700);
  }

  @Test
  void verifyOutwaitsTheTimeOut() throws Exception {
    Marks marks = cluster.marks();
    Future<?> job =
        cluster
            .numbers(1)
            .foreachAsync(
                i -> {
                  if (marks.set("fault")) {
                    block(marks, 1);
                    GpuGuard.verify();
                    marks.set("sent garbage");
                  }
                });
    Cluster.await().until(() -> job.isDone() || cluster.metric("executors.probeBlocked") == 1);
    marks.set("dead");
    marks.set("answer");
    job.get();
    assertThat(marks.isSet("sent garbage")).isFalse();
    cluster.assertOneCleanHalt();
  }
}
