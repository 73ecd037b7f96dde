package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.GpuGuard;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.SharedCluster;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.simulated.SimulatedCuda.Control;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import org.apache.spark.api.java.JavaFutureAction;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * A driver with no error log is slow to answer the probe. Nothing but the tasks' own checks asks
 * it.
 */
class BlockedProbeIT extends SharedCluster {
  @BeforeAll
  static void start() throws IOException {
    cluster =
        new Cluster(2, 1)
            .withoutDriverLog()
            .apart()
            .set("watchdog.interval", 0)
            .set("probe.timeout", "100ms")
            .set("stall.timeout", "8s")
            .start();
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

  @ParameterizedTest(name = "dead: {0}")
  @ValueSource(booleans = {false, true})
  void aResultWaitsForTheAnswer(boolean dead) throws Exception {
    Marks marks = cluster.marks();
    Future<List<Integer>> job =
        cluster
            .numbers(1)
            .map(
                i -> {
                  if (!marks.set("blocked")) {
                    return i;
                  }
                  block(marks, 1);
                  return dead ? Faults.GARBAGE : i;
                })
            .collectAsync();
    Cluster.await().until(() -> job.isDone() || cluster.metric("executors.probeBlocked") == 1);
    assertThat(job).isNotDone();
    Cluster.await().until(() -> cluster.log.text().contains("is keeping results waiting"));
    marks.set(dead ? "dead" : "alive");
    marks.set("answer");
    assertThat(job.get()).containsExactly(0);
    if (dead) {
      cluster.assertOneCleanHalt();
    }
    Cluster.await().until(() -> cluster.metric("executors.probeBlocked") == 0);
    assertThat(cluster.seen.incidents).hasSize(dead ? 1 : 0);
  }

  @Test
  void aProbeThatNeverAnswersEndsTheExecutorAfterTheStallTimeOut() throws Exception {
    Marks marks = cluster.marks();
    cluster.runOnce(() -> block(marks, 1));
    assertThat(cluster.assertOneCleanHalt().get("detectedBy").asText()).isEqualTo("hang");
  }

  @Test
  void aRunningTaskIsStoppedAtTheVerdictAndItsJobIsNamed() throws Exception {
    Marks marks = cluster.marks();
    JavaFutureAction<Void> job =
        cluster
            .numbers(1)
            .foreachAsync(
                i -> {
                  if (marks.set("fault")) {
                    Faults.killContext();
                    CompletableFuture.runAsync(GpuGuard::verify);
                    try {
                      Faults.waitForever();
                    } finally {
                      marks.set("went on");
                    }
                  }
                });
    job.get();
    assertThat(cluster.assertOneCleanHalt().get("jobsThatMayHaveSentWrongRows"))
        .hasToString(job.jobIds().toString());
    assertThat(marks.isSet("went on")).as("its code could have written a NULL there").isFalse();
    Cluster.await()
        .untilAsserted(
            () ->
                assertThat(cluster.log.text())
                    .contains(
                        "may have sent wrong rows: " + job.jobIds().get(0), "CUDA 12.9 or later"));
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
