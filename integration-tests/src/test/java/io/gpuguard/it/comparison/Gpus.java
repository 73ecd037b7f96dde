package io.gpuguard.it.comparison;

import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import java.io.Serializable;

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
