package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.simulated.SimulatedNvml.State;
import org.apache.spark.storage.StorageLevel;
import org.apache.spark.streaming.Durations;
import org.apache.spark.streaming.api.java.JavaStreamingContext;
import org.apache.spark.streaming.receiver.Receiver;
import org.junit.jupiter.api.Test;

/** Two things that take a minute to show share it. */
class QuietMinuteIT {
  @Test
  void aReceiverWithNoInputIsNeverHaltedAndASlowedGpuIsOnlyNamed() throws Exception {
    try (Cluster cluster = StallIT.watched(1, 2, "halt")) {
      cluster.nvml.set(0, State.CLOCK_EVENTS, 0x48);
      cluster.start().run(1, i -> Faults.useGpu());
      JavaStreamingContext streaming =
          new JavaStreamingContext(cluster.spark, Durations.minutes(10));
      streaming.receiverStream(new Silent()).print();
      streaming.start();
      StallIT.awaitLog(cluster, "held back for a minute by heat");
      assertThat(cluster.metric("executors.slowed")).isOne();
      assertThat(cluster.seen.incidents).isEmpty();
      assertThat(cluster.seen.quarantines).isEmpty();
      assertThat(cluster.spark.statusTracker().getActiveJobIds()).as("the receiver's").hasSize(1);
      streaming.stop(false, false);
      cluster.runOnce(Faults::killAndFail);
      assertThat(cluster.seen.lastIncident().at("/health/slowedBy/0").asText()).isEqualTo("heat");
    }
  }

  private static final class Silent extends Receiver<String> {
    Silent() {
      super(StorageLevel.MEMORY_ONLY());
    }

    @Override
    public void onStart() {}

    @Override
    public void onStop() {}
  }
}
