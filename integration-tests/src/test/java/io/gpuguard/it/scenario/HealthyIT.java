package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.SharedCluster;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.it.remote.OrdinaryFailure;
import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.SimulatedCuda.Control;
import io.gpuguard.simulated.Workload;
import java.io.IOException;
import java.util.function.Supplier;
import org.apache.spark.TaskContext;
import org.apache.spark.shuffle.MetadataFetchFailedException;
import org.apache.spark.util.TaskCompletionListener;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import scala.Tuple2;

/** A false halt is the worst bug. One executor lives through all of these. */
@Tag("promise")
class HealthyIT extends SharedCluster {

  enum Hostile {
    CYCLE(
        () -> {
          Exception first = new Exception();
          first.initCause(new Exception(first));
          return first;
        }),
    DEEP_CHAIN(
        () -> {
          Exception chain = new Exception();
          for (int i = 0; i < 10_000; i++) {
            chain = new Exception("link", chain);
          }
          return chain;
        }),
    THROWING_MESSAGE(
        () ->
            new Exception() {
              @Override
              public String getMessage() {
                throw new IllegalStateException();
              }
            }),
    THROWING_CAUSE(
        () ->
            new Exception() {
              @Override
              public Throwable getCause() {
                throw new AssertionError();
              }
            });

    final Supplier<Exception> maker;

    Hostile(Supplier<Exception> maker) {
      this.maker = maker;
    }
  }

  @BeforeAll
  static void start() throws IOException {
    // Spark's own exit on an OutOfMemoryError is not what is being tested.
    cluster =
        new Cluster(1, 2)
            .set("spark.executor.killOnFatalError.depth", 0)
            .set("watchdog.interval", "10ms")
            .set("hang.timeout", "500ms")
            .start();
  }

  @AfterEach
  void theFirstExecutorLives() throws Exception {
    cluster.run(2, i -> Faults.useGpu());
    assertThat(cluster.seen.incidents).isEmpty();
    assertThat(cluster.seen.removals).isEmpty();
    assertThat(cluster.stderr("0"))
        .containsOnlyOnce(
            "spark-gpu-guard is on: action=halt, catching cuDF's fatal exceptions and probing CUDA")
        .doesNotContain("spark-gpu-guard could not");
  }

  @ParameterizedTest
  @EnumSource
  void ordinaryFailure(OrdinaryFailure failure) throws Exception {
    cluster.runOnce(
        () -> {
          Faults.useGpu();
          failure.raise();
        });
    assertThat(cluster.seen.charged).hasValue(1);
  }

  /**
   * Shown to the failure listeners only, because Spark's own reporting can't survive all of them.
   */
  @ParameterizedTest
  @EnumSource
  void hostileException(Hostile shape) throws Exception {
    cluster.runOnce(
        () -> {
          Faults.useGpu();
          TaskContext.get().markTaskFailed(shape.maker.get());
          throw new IOException("tame");
        });
    assertThat(cluster.seen.charged).hasValue(1);
  }

  @Test
  void fetchFailure() throws Exception {
    Marks marks = cluster.marks();
    int shuffle = cluster.spark.sc().newShuffleId() + 1;
    long keys =
        cluster
            .numbers(4)
            .mapToPair(i -> new Tuple2<>(i, i))
            .groupByKey(2)
            .filter(
                pair -> {
                  Faults.useGpu();
                  if (marks.set("fault")) {
                    throw new MetadataFetchFailedException(shuffle, 0, "lost");
                  }
                  return true;
                })
            .count();
    cluster.settle();
    assertThat(keys).isEqualTo(4);
    assertThat(cluster.seen.fetchFailures).hasValue(1);
  }

  @Test
  void killedTask() throws Exception {
    Marks marks = cluster.marks();
    cluster.spark.setJobGroup("doomed", "", true);
    cluster
        .numbers(1)
        .foreachAsync(
            i -> {
              Faults.useGpu();
              TaskContext.get()
                  .addTaskCompletionListener(
                      (TaskCompletionListener) ended -> marks.file("ended").mkdir());
              marks.set("running");
              Faults.waitForever();
            });
    cluster.spark.clearJobGroup();
    marks.await("running");
    cluster.spark.cancelJobGroup("doomed");
    marks.await("ended");
  }

  @Test
  void kernelLongerThanTheHangTimeout() throws Exception {
    cluster.runOnce(
        () -> {
          Faults.useGpu();
          Workload.launchLongKernel(2000);
          Workload.synchronize();
        });
  }

  @Test
  void errorThatDoesNotPersist() throws Exception {
    cluster.runOnce(
        () -> {
          SimulatedCuda.open(0);
          Control.FAIL_ONCE.apply(999);
          throw new IOException();
        });
  }
}
