package io.gpuguard.it.chaos;

import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import java.io.IOException;
import java.io.Serializable;
import org.apache.spark.SparkEnv;

/** A GPU whose context dies when the test says so, and which then computes garbage in silence. */
final class ChaoticGpu implements Serializable {
  private static final long serialVersionUID = 1;

  private final Marks marks;

  ChaoticGpu(Marks marks) {
    this.marks = marks;
  }

  void doom(String executor) throws IOException {
    marks.set("doomed " + executor);
  }

  boolean hasDied(String executor) {
    return marks.isSet("died " + executor);
  }

  /** Gives the value back, while the context lives. */
  long compute(long value) throws IOException, InterruptedException {
    String executor = SparkEnv.get().executorId();
    if (value % 16 == 0) {
      Faults.workFor(4);
      if (marks.isSet("doomed " + executor) && marks.set("died " + executor)) {
        Faults.killContext();
      }
    }
    return Faults.compute(value);
  }
}
