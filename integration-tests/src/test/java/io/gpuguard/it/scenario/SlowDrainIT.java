package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.ShuffleJob;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.it.remote.OwnShuffleManager;
import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.concurrent.Future;
import org.apache.spark.MapOutputTrackerMaster;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Uploads wait until the test lets them go, behind a shuffle manager of spark-rapids' shape. */
class SlowDrainIT {
  private static final int ROWS = 960;
  private static final int MAPS = 6;

  private static Cluster holdingUploads(Cluster cluster) {
    return cluster
        .apart()
        .set("spark.shuffle.manager", OwnShuffleManager.class.getName())
        .set(OwnShuffleManager.UPLOADS_AWAIT, cluster.directory.resolve("upload"));
  }

  private static void letUploadsGo(Cluster cluster) throws IOException {
    Files.createFile(cluster.directory.resolve("upload"));
  }

  @Test
  @Tag("slow")
  void itHandsOnThroughTheWrapper() throws Exception {
    try (Cluster cluster = holdingUploads(new Cluster(2, 1)).draining("1h").start()) {

      letUploadsGo(cluster);
      ShuffleJob saved = new ShuffleJob(cluster);
      saved.reduceWithOneFault();
      cluster.awaitDrain("complete");
      assertThat(saved.ranAMapAgain()).isFalse();
    }
  }

  @Test
  @Tag("slow")
  void anOutputThatSparkHasDiscardedNeverComesBack() throws Exception {
    try (Cluster cluster = holdingUploads(new Cluster(3, 2)).start()) {
      cluster.awaitExecutors(3);
      Marks marks = cluster.marks();
      JavaRDD<Integer> dealt =
          cluster
              .numbers(ROWS)
              .coalesce(MAPS)
              .repartition(MAPS)
              .mapPartitions(rows -> inAnyOrder(rows, marks))
              .repartition(MAPS);
      Future<List<Integer>> first =
          dealt.mapPartitions(rows -> faultOnce(rows, marks)).coalesce(1).collectAsync();

      Cluster.await().until(() -> !cluster.seen.incidents.isEmpty());
      String draining = cluster.seen.lastIncident().get("executorId").asText();
      cluster.signal(draining.equals("0") ? "1" : "0", "KILL");
      Cluster.await().until(() -> !cluster.seen.removals.isEmpty());
      marks.set("killed");
      MapOutputTrackerMaster outputs =
          (MapOutputTrackerMaster) cluster.spark.sc().env().mapOutputTracker();
      int shuffle = cluster.spark.sc().newShuffleId() - 2;
      marks.await("last");
      Cluster.await().until(() -> outputs.getNumAvailableOutputs(shuffle) == MAPS - 1);

      letUploadsGo(cluster);
      cluster.awaitDrain("complete");
      assertThat(outputs.getNumAvailableOutputs(shuffle)).isEqualTo(MAPS - 1);
      Future<List<Integer>> second = dealt.coalesce(1).collectAsync();
      Cluster.await().until(() -> cluster.spark.statusTracker().getJobInfo(1) != null);
      marks.set("second job");
      assertThat(second.get()).hasSize(ROWS).doesNotHaveDuplicates();
      assertThat(first.get()).hasSize(ROWS).doesNotHaveDuplicates();
    }
  }

  /** In the stage's second run, one partition whose old output is being drained ends last. */
  private static Iterator<Integer> inAnyOrder(Iterator<Integer> rows, Marks marks)
      throws Exception {
    List<Integer> all = new ArrayList<>();
    rows.forEachRemaining(all::add);
    Collections.shuffle(all);
    int partition = TaskContext.getPartitionId();
    if (!marks.isSet("fault")) {
      marks.set(partition + " on " + SparkEnv.get().executorId());
      marks.set("mapped " + partition);
      // So that each executor has some.
      for (int other = 0; other < MAPS; other++) {
        marks.await("mapped " + other);
      }
    } else if (marks.isSet("draining " + partition) && marks.set("last")) {
      marks.await("second job");
    }
    return all.iterator();
  }

  private static Iterator<Integer> faultOnce(Iterator<Integer> rows, Marks marks) throws Exception {
    if (marks.set("fault")) {
      for (int partition = 0; partition < MAPS; partition++) {
        if (marks.isSet(partition + " on " + SparkEnv.get().executorId())) {
          marks.set("draining " + partition);
        }
      }
      Faults.killAndFail();
    }
    marks.await("killed");
    return rows;
  }
}
