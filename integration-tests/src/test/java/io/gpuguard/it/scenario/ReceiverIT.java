package io.gpuguard.it.scenario;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import org.apache.spark.storage.StorageLevel;
import org.apache.spark.streaming.Durations;
import org.apache.spark.streaming.api.java.JavaStreamingContext;
import org.apache.spark.streaming.receiver.Receiver;
import org.junit.jupiter.api.Test;

/** A streaming receiver may rightly wait for ever. */
class ReceiverIT {
  /** By the time that the later task has stalled, the receiver has stood still for longer. */
  @Test
  void aReceiverWithNoInputIsNeverHalted() throws Exception {
    try (Cluster cluster = StallIT.watched(2, 1, "halt").start()) {
      cluster.awaitExecutors(2);
      Marks marks = cluster.marks();
      JavaStreamingContext streaming =
          new JavaStreamingContext(cluster.spark, Durations.minutes(10));
      streaming.receiverStream(new Silent(marks)).print();
      streaming.start();
      marks.await("receiving");
      cluster.runOnce(Faults::waitForever);
      assertThat(cluster.assertOneCleanHalt().get("stall").asText()).contains("waitForever");
      assertThat(cluster.spark.statusTracker().getActiveJobIds()).as("the receiver's").hasSize(1);
      streaming.stop(false, false);
    }
  }

  private static final class Silent extends Receiver<String> {
    private final Marks marks;

    Silent(Marks marks) {
      super(StorageLevel.MEMORY_ONLY());
      this.marks = marks;
    }

    @Override
    public void onStart() {
      marks.file("receiving").mkdir();
    }

    @Override
    public void onStop() {}
  }
}
