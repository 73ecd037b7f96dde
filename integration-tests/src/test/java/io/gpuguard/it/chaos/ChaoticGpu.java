package io.gpuguard.it.chaos;

import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.it.remote.Route;
import java.io.IOException;
import java.io.Serializable;
import org.apache.spark.SparkEnv;

/** A GPU whose context dies when the test says so, and which then computes garbage in silence. */
final class ChaoticGpu implements Serializable {
  private static final long serialVersionUID = 1;

  private final Marks marks;

  /**
   * Without the log, only a job that calls verify() is safe, and only in a context that the probe
   * can reach.
   */
  final boolean hasALog;

  ChaoticGpu(Marks marks, boolean hasALog) {
    this.hasALog = hasALog;
    this.marks = marks;
  }

  void doom(String executor) throws IOException {
    marks.set("doomed " + executor);
  }

  boolean hasDied(String executor) {
    return marks.isSet("died " + executor);
  }

  /** Gives the value back, while the context lives. */
  long compute(long value) throws Exception {
    String executor = SparkEnv.get().executorId();
    if (value % 16 == 0) {
      Faults.workFor(4);
      if (marks.isSet("doomed " + executor) && marks.set("died " + executor)) {
        Route[] routes = Route.values();
        return routes[hasALog ? (int) (value / 16 % routes.length) : 0].fault(value);
      }
    }
    return Faults.compute(value);
  }
}
