package io.gpuguard.it.comparison;

import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.simulated.Workload;
import java.io.Serializable;
import java.util.stream.LongStream;

/** What a workload computes with. A mark names the row at which its context dies. */
final class Gpus implements Serializable {
  private static final long serialVersionUID = 1;

  enum Use {
    /** The job never loads CUDA. */
    NONE,
    /** It throws when a call fails. */
    RAISING
  }

  private final Marks marks;
  private final Use use;

  Gpus(Marks marks, Use use) {
    this.marks = marks;
    this.use = use;
  }

  /** While one rank faults, the other is in a native call that no kill can end. */
  void outlastAnotherRanksFault(int rank) {
    boolean otherFaults =
        LongStream.range(0, Workloads.ROWS)
            .anyMatch(row -> row * 2 / Workloads.ROWS != rank && marks.isSet("fault at " + row));
    if (otherFaults) {
      Faults.useGpu();
      Workload.launchLongKernel(6000);
      Workload.synchronize();
    }
  }

  /** Rows are slow enough for a neighbour's fault to come in the middle of a task. */
  long compute(long value) throws Exception {
    if (value % 10 == 0) {
      marks.set("at work");
      Faults.workFor(8);
      if (marks.isSet("fault at " + value) && marks.set("faulted")) {
        Faults.killAndFail();
      }
    }
    if (use == Use.RAISING) {
      Faults.useGpu();
    }
    return value;
  }
}
