package io.gpuguard.it.remote;

import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.SimulatedCuda.Control;
import io.gpuguard.simulated.Workload;

/** Ways in which a task that ignores CUDA's errors makes its fault hard to find. */
public enum Route {
  PRIMARY_CONTEXT(() -> {}, () -> {}),
  POPPED_CONTEXT(() -> Workload.openOwnContext(), () -> Workload.popContext()),
  RESET_AFTERWARDS(() -> {}, () -> Workload.resetDevice(Faults.myGpu())),
  ONLY_THE_FIRST_LINE_IS_LOGGED(() -> Control.STICKY_LINES.apply(1), () -> {});

  private final Act before;
  private final Act after;

  Route(Act before, Act after) {
    this.before = before;
    this.after = after;
  }

  /** The value, or garbage for the first caller with 7, which kills its context. */
  public long compute(Marks marks, long value) throws Exception {
    return value == 7 && marks.set("fault") ? fault(value) : Faults.compute(value);
  }

  public long fault(long value) throws Exception {
    SimulatedCuda.open(Faults.myGpu());
    before.run();
    Workload.launchIllegalWrite();
    int code = Workload.synchronize();
    after.run();
    return code == 0 ? value : Faults.GARBAGE;
  }
}
