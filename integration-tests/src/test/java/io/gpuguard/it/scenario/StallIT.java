package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.GpuGuard;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.it.remote.Saboteur;
import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.SimulatedCuda.Control;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.List;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaFutureAction;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.util.LongAccumulator;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Tasks that stand still, and tasks that only seem to. */
class StallIT {
  private static final Semaphore GPU = new Semaphore(1);
  private static final Object[] LOCKS = {new Object(), new Object()};

  static Cluster watched(int executors, int cores, String action) throws IOException {
    return new Cluster(executors, cores)
        .set("spark.executorEnv.CUDA_VISIBLE_DEVICES", 0)
        .withNvml()
        .set("stall.timeout", "1s")
        .set("stall.action", action);
  }

  /** In native code, where no interrupt reaches, until the test opens the other end. */
  private static void stickUntilOpened(Path fifo) throws IOException {
    new FileInputStream(fifo.toFile()).close();
  }

  private static String fifo(Cluster cluster) throws Exception {
    String path = cluster.marks().file("fifo").getPath();
    assertThat(new ProcessBuilder("mkfifo", path).start().waitFor()).isZero();
    return path;
  }

  /** The last partition takes the GPU and sticks, once, and the others queue behind it. */
  private static JavaRDD<Integer> queueBehindAStuckTask(Cluster cluster, String fifo) {
    Marks marks = cluster.marks();
    return cluster
        .numbers(3)
        .map(
            i -> {
              Faults.useGpu();
              if (i != 2) {
                marks.await("stuck");
              }
              GPU.acquireUninterruptibly();
              if (i == 2 && marks.set("stuck")) {
                stickUntilOpened(Paths.get(fifo));
              }
              GPU.release();
              return i;
            });
  }

  static void awaitLog(Cluster cluster, String text) {
    Cluster.await().untilAsserted(() -> assertThat(cluster.log.text()).contains(text));
  }

  @Test
  void byDefaultEachStallGetsOneWarningAndNothingIsEnded() throws Exception {
    try (Cluster cluster = watched(1, 3, "warn").start()) {
      String fifo = fifo(cluster);
      cluster.spark.setJobGroup("nightly", "a load");
      JavaFutureAction<List<Integer>> job = queueBehindAStuckTask(cluster, fifo).collectAsync();
      awaitLog(cluster, "tasks have stalled");
      assertThat(cluster.log.text())
          .containsSubsequence(
              "spark.gpuGuard.stall.action=halt",
              SimulatedCuda.uuid(0),
              "MiB in use",
              "group nightly",
              "Stuck: stage 0, partition 2",
              "stickUntilOpened",
              "Waiting: stage 0, partition 0",
              "Waiting: stage 0, partition 1",
              "Semaphore.acquire")
          .containsOnlyOnce("Semaphore.acquire");
      assertThat(cluster.metric("stalledTasks")).isEqualTo(3);
      new FileOutputStream(fifo).close();
      assertThat(job.get()).containsExactly(0, 1, 2);
      Cluster.await().until(() -> cluster.metric("stalledTasks") == 0);
      assertThat(cluster.log.text()).containsOnlyOnce("tasks have stalled");

      Marks marks = cluster.marks();
      JavaFutureAction<Void> killed =
          cluster
              .numbers(1)
              .foreachAsync(
                  i -> {
                    marks.set("begun");
                    stickUntilOpened(Paths.get(fifo));
                  });
      marks.await("begun");
      killed.cancel(true);
      awaitLog(cluster, "which Spark has killed");
      new FileOutputStream(fifo).close();

      cluster
          .numbers(2)
          .foreachAsync(
              i -> {
                synchronized (LOCKS[i]) {
                  marks.set("has " + i);
                  marks.await("has " + (1 - i));
                  synchronized (LOCKS[1 - i]) {
                    marks.set("never");
                  }
                }
              });
      awaitLog(cluster, "Deadlocked: stage 2, partition 0");
      assertThat(cluster.seen.incidents).isEmpty();
      assertThat(cluster.seen.removals).isEmpty();
    }
  }

  @Test
  void underHaltTheJobFinishesAndNoTaskIsCharged() throws Exception {
    try (Cluster cluster = watched(1, 3, "halt").start()) {
      assertThat(queueBehindAStuckTask(cluster, fifo(cluster)).collect()).containsExactly(0, 1, 2);
      JsonNode incident = cluster.assertOneCleanHalt();
      assertThat(incident.get("detectedBy").asText()).isEqualTo("stall");
      assertThat(incident.get("stall").asText())
          .containsSubsequence("Stuck: stage 0, partition 2", "Waiting");
    }
  }

  @Test
  void aPartitionThatAlwaysStallsFailsItsJob() throws Exception {
    try (Cluster cluster = watched(1, 1, "halt").set("maxIncidentsPerPartition", 2).start()) {
      assertThatThrownBy(
              () ->
                  cluster.run(
                      1,
                      i -> {
                        Faults.useGpu();
                        Faults.waitForever();
                      }))
          .hasMessageContainingAll("stopped stage 0, partition 0", "2 x Stall");
    }
  }

  @Test
  @Tag("slow")
  void aGpuOnWhichTasksAlwaysStallIsQuarantined() throws Exception {
    try (Cluster cluster =
        Cluster.withGpus(2, 1).set("stall.timeout", "500ms").set("stall.action", "halt").start()) {
      while (cluster.seen.quarantines.isEmpty()) {
        assertThat(cluster.seen.incidents).hasSizeLessThan(5);
        // The quarantine can come just after a job has ended, and then no second executor does.
        Cluster.await()
            .until(() -> cluster.liveExecutors() == 2 || !cluster.seen.quarantines.isEmpty());
        cluster.run(
            20,
            i -> {
              Faults.useGpu();
              if (Faults.myGpu() == 0) {
                Faults.waitForever();
              }
            });
      }
      assertThat(cluster.seen.quarantines.get(0).at("/gpu/address").asText()).isEqualTo("0");
      assertThat(cluster.seen.charged).hasValue(0);
    }
  }

  /** Each lasts for two time-outs, which are longer than the second that barrier() sleeps for. */
  @Test
  void whatIsOnlySlowOrWaitingIsNeverHalted() throws Exception {
    try (Cluster cluster =
        watched(2, 2, "halt")
            .set("stall.timeout", "1500ms")
            .set("probe.timeout", "100ms")
            .start()) {
      cluster.awaitExecutors(2);
      cluster.run(4, i -> Faults.useGpu());
      LongAccumulator rows = cluster.spark.sc().longAccumulator();
      Marks marks = cluster.marks();
      // On each executor one task counts rows, and another waits for its turn.
      cluster.run(
          4,
          i -> {
            GPU.acquire();
            readSlowly(marks.set("first of " + Saboteur.executor.executorID()) ? 30 : 0, rows);
            GPU.release();
          });
      // Rank 0 counts nothing, but it allocates.
      assertThat(
              cluster
                  .barrier(
                      4,
                      () -> {
                        for (int row = 0; TaskContext.getPartitionId() == 0 && row < 30; row++) {
                          Faults.workFor(Long.parseLong(new String("100".toCharArray())));
                        }
                      })
                  .count())
          .isEqualTo(4);
      // The stage's other task took nearly as long.
      cluster.run(
          2,
          i -> {
            readSlowly(20, rows);
            Faults.workFor(3000L * i);
          });
      cluster.run(
          1,
          i -> {
            Control.HANG.apply(1);
            Executors.newSingleThreadScheduledExecutor()
                .schedule(() -> Control.HANG.apply(0), 3, TimeUnit.SECONDS);
            GpuGuard.verify();
          });
      Marks paused = cluster.marks();
      JavaFutureAction<Void> job =
          cluster
              .numbers(1)
              .foreachAsync(
                  i -> {
                    paused.set("on " + Saboteur.executor.executorID());
                    readSlowly(10, rows);
                  });
      Marks.until(() -> paused.isSet("on 0") || paused.isSet("on 1"));
      cluster.signal(paused.isSet("on 0") ? "0" : "1", "STOP");
      Faults.workFor(3000);
      cluster.signal(paused.isSet("on 0") ? "0" : "1", "CONT");
      job.get();
      cluster.settle();
      assertThat(cluster.seen.incidents).isEmpty();
    }
  }

  private static void readSlowly(int count, LongAccumulator rows) throws InterruptedException {
    for (int row = 0; row < count; row++) {
      Faults.workFor(100);
      rows.add(1);
    }
  }
}
