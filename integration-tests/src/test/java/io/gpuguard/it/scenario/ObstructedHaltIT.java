package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Observer;
import io.gpuguard.it.harness.SharedCluster;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.it.remote.Saboteur;
import io.gpuguard.simulated.SimulatedCuda.Control;
import io.gpuguard.simulated.Workload;
import java.io.IOException;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.concurrent.locks.LockSupport;
import org.apache.logging.log4j.Level;
import org.apache.logging.log4j.LogManager;
import org.apache.logging.log4j.core.LogEvent;
import org.apache.logging.log4j.core.Logger;
import org.apache.logging.log4j.core.appender.AbstractAppender;
import org.apache.logging.log4j.core.config.Property;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** The process ends with code 20, whatever stands in the way. */
class ObstructedHaltIT extends SharedCluster {
  private static Object[] ballast;

  @BeforeAll
  static void start() throws IOException {
    cluster =
        new Cluster(2, 1)
            .withoutDriverLog()
            .set("halt.deadline", "3s")
            .set("hang.timeout", "1s")
            .set("probe.timeout", "200ms")
            .start();
  }

  @Test
  void stuckShutdownHookAndCExitHandler() throws Exception {
    cluster.runOnce(
        () -> {
          Runtime.getRuntime().addShutdownHook(new Thread(ObstructedHaltIT::stick));
          Workload.addStuckExitHandler();
          Workload.printClue();
          Faults.killAndFail();
        });
    assertThat(cluster.output(cluster.assertOneCleanHalt().get("executorId").asText(), "stdout"))
        .contains("a clue from printf");
  }

  @Test
  void blockedLoggerAndOutputPipes() throws Exception {
    cluster.runOnce(
        () -> {
          StuckAppender stuck = new StuckAppender();
          stuck.start();
          ((Logger) LogManager.getRootLogger()).get().addAppender(stuck, Level.ALL, null);
          Workload.blockOutput();
          Workload.printClue();
          Faults.killAndFail();
        });
    cluster.assertOneCleanHalt();
  }

  @Test
  void exceptionWhoseMessageNeverComes() throws Exception {
    cluster.runOnce(
        () -> {
          Faults.killContext();
          throw new Speechless();
        });
    assertThat(cluster.assertOneCleanHalt().at("/missing/exception").asText())
        .isEqualTo("no answer in time");
  }

  @Test
  void probeThatNeverReturns() throws Exception {
    cluster.runOnce(
        () -> {
          Faults.useGpu();
          Control.HANG.apply(1);
          throw Faults.fatal();
        });
    assertThat(cluster.assertOneCleanHalt().get("detectedBy").asText()).isEqualTo("exception");
  }

  @Test
  void hang() throws Exception {
    cluster.runOnce(
        () -> {
          Faults.useGpu();
          Control.HANG.apply(1);
          Workload.compute();
        });
    JsonNode incident = cluster.assertOneCleanHalt();
    assertThat(incident.get("detectedBy").asText()).isEqualTo("hang");
    assertThat(incident.at("/tasks/0/stack").asText()).contains("Workload.compute(Native Method)");
  }

  @Test
  void fullHeap() throws Exception {
    // The driver takes an exit for a fault only if it has heard that the executor uses a GPU.
    Cluster.await()
        .until(
            () -> {
              cluster.run(2, partition -> Faults.useGpu());
              return cluster.metric("executors.watching") == 2;
            });
    Marks marks = cluster.marks();
    cluster.runOnce(
        () -> {
          noteExecutor(marks);
          // Or Spark exits with 52 first, whenever a peer or the driver happens to call on it.
          Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {});
          LockSupport.parkNanos(1);
          // Links the call while there is still room to.
          Control.KILL.apply(0);

          Faults.useGpu();
          fillHeap();
          Control.KILL.apply(700);
          stick();
        });
    cluster.awaitExit(notedExecutor(marks), 20);
    assertThat(cluster.stderr(notedExecutor(marks))).contains("spark-gpu-guard: ");
    Cluster.await().until(() -> cluster.seen.incidents.size() == 1);
  }

  @Test
  void driverThatDoesNotAnswer() throws Exception {
    cluster.awaitExecutors(2);
    Marks marks = cluster.marks();
    cluster.runOnce(
        () -> {
          noteExecutor(marks);
          Saboteur.executor.send(marks);
          marks.await("driver stuck");
          Faults.killAndFail();
        });
    cluster.awaitExit(notedExecutor(marks), 20);
    assertThat(cluster.seen.charged).hasValue(1);
    String stderr = cluster.stderr(notedExecutor(marks));
    JsonNode printed = Observer.parse(stderr.substring(stderr.indexOf("The incident:\n") + 14));
    assertThat(printed.get("cudaCode").asInt()).isEqualTo(700);
    assertThat(printed.at("/tasks/0/partition").asInt()).isOne();
    Saboteur.DRIVER_STUCK.set(false);
    cluster.awaitExecutors(2);
    cluster.settle();
    assertThat(cluster.seen.incidents)
        .as("the executor's own, and no second for its exit")
        .singleElement()
        .matches(incident -> incident.has("cudaCode"));
  }

  /** The halt's own thread sticks for ever, printing the incident that the driver didn't take. */
  @Test
  void onlyTheDeadlineIsLeft() throws Exception {
    cluster.awaitExecutors(2);
    Marks marks = cluster.marks();
    cluster.runOnce(
        () -> {
          noteExecutor(marks);
          Saboteur.executor.send(marks);
          marks.await("driver stuck");
          Workload.blockOutput();
          Faults.killAndFail();
        });
    cluster.awaitExit(notedExecutor(marks), 20);
    Saboteur.DRIVER_STUCK.set(false);
    Cluster.await().until(() -> !cluster.seen.incidents.isEmpty());
  }

  private static void fillHeap() {
    for (int size = 1 << 20; size > 0; size /= 4) {
      try {
        while (true) {
          ballast = new Object[] {ballast, null};
          ballast[1] = new byte[size];
        }
      } catch (OutOfMemoryError full) {
        // Go on with smaller pieces.
      }
    }
  }

  private static String stick() {
    while (true) {
      LockSupport.park();
    }
  }

  private static void noteExecutor(Marks marks) throws IOException {
    Files.write(marks.file("id").toPath(), Arrays.asList(Saboteur.executor.executorID()));
  }

  private static String notedExecutor(Marks marks) throws IOException {
    return Files.readAllLines(marks.file("id").toPath()).get(0);
  }

  private static final class StuckAppender extends AbstractAppender {
    StuckAppender() {
      super("stuck", null, null, true, Property.EMPTY_ARRAY);
    }

    @Override
    public void append(LogEvent event) {
      stick();
    }
  }

  private static final class Speechless extends Exception {
    @Override
    public String getMessage() {
      return stick();
    }
  }
}
