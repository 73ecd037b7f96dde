package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Processes;
import io.gpuguard.it.harness.SharedCluster;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.Workload;
import java.io.IOException;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.storage.StorageLevel;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.MethodOrderer;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestMethodOrder;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Tasks swallow a fault and go on with garbage. The watchdog is off, so no luck can save them. */
@TestMethodOrder(MethodOrderer.OrderAnnotation.class)
class WrongAnswerIT extends SharedCluster {
  private static final int GARBAGE = -1;

  @BeforeAll
  static void start() throws IOException {
    cluster =
        new Cluster(2, 2)
            .withoutDriverLog()
            .set("watchdog.interval", 0)
            .set("spark.task.maxFailures", 1)
            .set("maxIncidentsPerPartition", 4)
            .start();
  }

  @BeforeEach
  void bothExecutorsAreUp() {
    cluster.awaitExecutors(2);
  }

  private static List<Integer> upTo(int count) {
    return IntStream.range(0, count).boxed().collect(Collectors.toList());
  }

  /** Last, because it may leave no executor that has yet to load CUDA. */
  @Test
  @Order(Integer.MAX_VALUE)
  void shortTasksBesideTheOneThatFaults() throws Exception {
    Marks marks = cluster.marks();
    JavaRDD<Integer> numbers =
        cluster
            .numbers(24)
            .map(
                i -> {
                  Faults.workFor(20 + i * 37 % 130);
                  if (i == 9 && marks.set("fault")) {
                    Faults.killContext();
                  }
                  SimulatedCuda.open(0);
                  return Workload.compute() == 0 ? i : GARBAGE;
                });
    assertThat(numbers.collect()).isEqualTo(upTo(24));
    assertThat(cluster.assertOneCleanHalt().get("detectedBy").asText()).isEqualTo("result_check");
  }

  /** Each attempt that faults is its executor's first use of CUDA. */
  @ParameterizedTest(name = "a primary context: {0}")
  @ValueSource(booleans = {true, false})
  void theTaskThatFirstCreatesTheContext(boolean primary) throws Exception {
    Marks marks = cluster.marks();
    JavaRDD<Integer> numbers =
        cluster
            .numbers(4)
            .map(
                i -> {
                  marks.set("started " + i);
                  for (int other = 0; other < 4; other++) {
                    marks.await("started " + other);
                  }
                  if (Processes.read("self", "maps").contains("libcuda") || !marks.set("fault")) {
                    return i;
                  }
                  SimulatedCuda.load();
                  int opened = primary ? Workload.open(0) : Workload.openOwnContext();
                  Workload.launchIllegalWrite();
                  return opened + GARBAGE;
                });
    assertThat(numbers.collect()).isEqualTo(upTo(4));
    cluster.assertOneCleanHalt();
  }

  @ParameterizedTest
  @ValueSource(strings = {"MEMORY_ONLY_2", "DISK_ONLY_2"})
  void cachedGarbageIsNeverRead(String level) throws Exception {
    Marks marks = cluster.marks();
    JavaRDD<Integer> cached =
        cluster
            .numbers(1)
            .map(
                i -> {
                  if (marks.set("fault")) {
                    Faults.killContext();
                    return GARBAGE;
                  }
                  return i;
                })
            .persist(StorageLevel.fromString(level));
    assertThat(cached.collect()).containsExactly(0);
    cluster.assertOneCleanHalt();
    assertThat(cached.collect()).containsExactly(0);
  }
}
