package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.JsonNode;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.it.remote.Saboteur;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** A later plugin's init fails. The real spark-rapids does so in PeerCheck. */
class FailedStartIT {
  @Test
  @Tag("slow")
  void onOneGpuOfTwo() throws Exception {
    try (Cluster cluster = Cluster.withGpus(2, 1)) {
      Marks marks = cluster.marks();
      marks.set("broken0");
      cluster.set(Saboteur.BROKEN_PREFIX, marks.file("broken")).start();
      Cluster.await().until(() -> cluster.log.text().contains("is paused"));
      assertThat(cluster.seen.quarantines).as("no task has run anywhere yet").isEmpty();
      cluster.run(4, i -> Faults.useGpu());
      Cluster.await().until(() -> cluster.metric("executors.parked") == 1);

      JsonNode incident = cluster.seen.lastIncident();
      assertThat(incident.get("detectedBy").asText()).isEqualTo("failed_start");
      assertThat(incident.at("/exception/type").asText()).endsWith("CudaFatalException");
      assertThat(incident.at("/blame/target").asText()).isEqualTo("host");
      assertThat(cluster.seen.quarantines.get(0).get("reason").asText()).contains("(35)");
      assertThat(cluster.seen.removals).hasSize(4);
    }
  }

  @Test
  void everywhereForABadSetting() throws Exception {
    try (Cluster cluster = Cluster.withGpus(1, 1).set(Saboteur.BAD_SETTING, "lots").start()) {

      assertThatThrownBy(() -> cluster.run(1, i -> {}))
          .hasMessageContainingAll("4 x Failed start", "NumberFormatException", "lots");
      cluster.awaitExit("0", 1);
      assertThat(cluster.seen.quarantines).isEmpty();
    }
  }
}
