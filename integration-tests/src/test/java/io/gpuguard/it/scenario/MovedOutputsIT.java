package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.ShuffleJob;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import java.util.List;
import java.util.concurrent.Future;
import org.apache.spark.Partition;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.rdd.RDD;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A halted executor goes as soon as it has moved its map outputs, whoever has yet to read them. */
class MovedOutputsIT {
  private static final int MAPS = 6;

  /** A task of the last stage. It opens its input only after the halted executor has gone. */
  private static final class LateReader extends RDD<Integer> {
    private final RDD<Integer> parent;
    private final Marks marks;

    LateReader(JavaRDD<Integer> parent, Marks marks) {
      super(parent.rdd(), parent.classTag());
      this.parent = parent.rdd();
      this.marks = marks;
    }

    @Override
    public scala.collection.Iterator<Integer> compute(Partition partition, TaskContext task) {
      try {
        // This has the executor remember where the outputs are now.
        SparkEnv.get().mapOutputTracker().getMapSizesByExecutorId(0, partition.index());
        marks.set("reader " + partition.index());
        marks.await("reader " + (1 - partition.index()));
        if (partition.index() == 0 && marks.set("fault")) {
          Faults.killAndFail();
        }
        marks.await("gone");
      } catch (Exception e) {
        throw new IllegalStateException(e);
      }
      return parent.iterator(partition, task);
    }

    @Override
    public Partition[] getPartitions() {
      return parent.partitions();
    }
  }

  @ParameterizedTest(name = "from a shared disk: {0}")
  @ValueSource(booleans = {false, true})
  void aReducerThatFetchesAfterTheExitMeetsNoFailure(boolean sharesADisk) throws Exception {
    try (Cluster cluster =
        new Cluster(2, 1)
            .draining("1h")
            .set("spark.shuffle.readHostLocalDisk", sharesADisk)
            .start()) {
      cluster.awaitExecutors(2);
      Marks marks = cluster.marks();
      JavaRDD<Integer> dealt = onBothExecutors(cluster, marks).repartition(2);
      Future<List<Integer>> job = new LateReader(dealt, marks).toJavaRDD().collectAsync();

      Cluster.await().until(() -> !cluster.seen.incidents.isEmpty());
      cluster.assertOneCleanHalt();
      marks.set("gone");

      assertThat(job.get()).containsExactlyInAnyOrder(0, 1, 2, 3, 4, 5);
      cluster.settle();
      assertThat(cluster.seen.fetchFailures).hasValue(0);
      assertThat(marks.isSet("map ran again")).isFalse();
    }
  }

  private static JavaRDD<Integer> onBothExecutors(Cluster cluster, Marks marks) {
    return cluster
        .numbers(MAPS)
        .map(
            i -> {
              if (!marks.set("map " + i)) {
                marks.set("map ran again");
              }
              marks.await("map " + (i < 2 ? 1 - i : i));
              return i;
            });
  }

  @Test
  @Tag("slow")
  void dynamicAllocationKeepsTheIdlePeerThatHasTakenTheOutputs() throws Exception {
    try (Cluster cluster =
        new Cluster(3, 1)
            .draining("1h")
            .set("spark.dynamicAllocation.enabled", true)
            .set("spark.dynamicAllocation.shuffleTracking.enabled", true)
            .set("spark.dynamicAllocation.initialExecutors", 3)
            .set("spark.dynamicAllocation.minExecutors", 0)
            .set("spark.dynamicAllocation.executorIdleTimeout", "15s")
            .start()) {
      cluster.awaitExecutors(3);
      Marks marks = cluster.marks();
      // One executor runs the only map task, and later faults. The two others have run nothing.
      JavaRDD<Integer> dealt =
          cluster
              .numbers(1)
              .map(
                  i ->
                      marks.set("map") && marks.set("on " + SparkEnv.get().executorId())
                          ? i
                          : Faults.GARBAGE)
              .repartition(1);
      dealt.count();
      cluster.run(
          3,
          i -> {
            marks.set("slot " + i);
            for (int other = 0; other < 3; other++) {
              marks.await("slot " + other);
            }
            if (marks.isSet("on " + SparkEnv.get().executorId())) {
              Faults.killAndFail();
            }
          });
      assertThat(cluster.awaitDrain("complete").get("mapOutputsSaved").asInt()).isOne();

      Cluster.await()
          .until(() -> cluster.seen.removals.size() >= 2 && cluster.liveExecutors() <= 1);
      assertThat(dealt.collect()).containsExactly(0);
    }
  }

  @Test
  @Tag("slow")
  void underADebuggerTasksCannotBeStoppedSoThereIsNoDrain() throws Exception {
    String debugger = " -agentlib:jdwp=transport=dt_socket,server=y,suspend=n,address=127.0.0.1:0";
    try (Cluster cluster =
        new Cluster(2, 1)
            .draining("1h")
            .set("spark.executor.extraJavaOptions", Cluster.QUICK_JVM + debugger)
            .start()) {
      new ShuffleJob(cluster).reduceWithOneFault();
      assertThat(cluster.assertOneCleanHalt().at("/drain/outcome").asText())
          .isEqualTo("cannot_stop_tasks");
    }
  }
}
