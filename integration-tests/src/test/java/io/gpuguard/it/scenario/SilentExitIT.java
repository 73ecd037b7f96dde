package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.Processes;
import io.gpuguard.it.harness.SharedCluster;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.SimulatedNvml;
import io.gpuguard.simulated.SimulatedNvml.State;
import io.gpuguard.simulated.Workload;
import java.io.File;
import java.io.IOException;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.MethodOrderer;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestMethodOrder;

/** Executors that die with no word from the plugin. */
@TestMethodOrder(MethodOrderer.OrderAnnotation.class)
class SilentExitIT extends SharedCluster {
  @BeforeAll
  static void start() throws IOException {
    cluster = Cluster.withGpus(2, 1).withNvml().set("halt.deadline", "1s").start();
  }

  @BeforeEach
  void bothExecutorsAreUp() {
    cluster.awaitExecutors(2);
  }

  private static JsonNode theOneIncident() throws Exception {
    Cluster.await().until(() -> !cluster.seen.incidents.isEmpty());
    cluster.awaitExecutors(2);
    cluster.settle();
    assertThat(cluster.seen.incidents).hasSize(1);
    assertThat(cluster.seen.lastIncident().at("/blame/target").asText()).isEqualTo("unknown");
    return cluster.seen.lastIncident();
  }

  @Test
  @Tag("promise")
  void aSegmentationFault() throws Exception {
    cluster.runOnce(Workload::crash);
    JsonNode incident = theOneIncident();
    assertThat(incident.at("/exit/signal").asText()).isEqualTo("SIGABRT");
    assertThat(new File(incident.at("/exit/crashFile").asText()))
        .content()
        .contains("SIGSEGV", "libworkload");
    assertThat(incident.at("/gpu/uuid").asText())
        .isEqualTo(SimulatedCuda.uuid(incident.at("/gpu/address").asInt()));
    assertThat(incident.get("tasks").findValuesAsText("partition")).containsExactly("1");
  }

  /** The last exit shows that the driver has dealt with the two before it. */
  @Test
  void exit20ButNotTheMemoryKillerOrAHeapError() throws Exception {
    cluster.runOnce(
        () -> {
          new ProcessBuilder("kill", "-KILL", Processes.self()).start();
          Faults.waitForever();
        });
    cluster.runOnce(() -> Runtime.getRuntime().halt(52));
    cluster.runOnce(() -> Runtime.getRuntime().halt(20));
    assertThat(theOneIncident().get("exit")).hasToString("{\"code\":20}");
  }

  @Test
  @Tag("slow")
  void anExitThatSticksInALibrarysHandlerEndsAfterTheShutdownHooks() throws Exception {
    Marks marks = cluster.marks();
    cluster.runOnce(
        () -> {
          Faults.useGpu();
          Workload.addStuckExitHandler();
          Runtime.getRuntime().addShutdownHook(new Thread(() -> outlastTheDeadline(marks)));
          new Thread(() -> System.exit(7)).start();
          marks.await("never");
        });
    Cluster.await().until(() -> cluster.seen.removals.toString().contains("exited with code 7"));
    assertThat(marks.isSet("hook finished")).isTrue();
  }

  private static void outlastTheDeadline(Marks marks) {
    try {
      Faults.workFor(2500);
      marks.set("hook finished");
    } catch (IOException | InterruptedException e) {
      throw new IllegalStateException(e);
    }
  }

  /** Last, because it leaves a GPU in quarantine. */
  @Test
  @Order(Integer.MAX_VALUE)
  void theReplacementSeesThatTheEccCountRose() throws Exception {
    cluster.runOnce(
        () -> {
          SimulatedNvml.ofThisProcess().set(Faults.myGpu(), State.ECC, 2);
          Runtime.getRuntime().halt(134);
        });
    Cluster.await().until(() -> cluster.seen.quarantines.toString().contains("rose by 2"));
    Cluster.await().until(() -> cluster.metric("executors.parked") == 1);
    cluster.settle();
    assertThat(cluster.seen.incidents).hasSize(1);
  }
}
