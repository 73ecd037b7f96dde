package io.gpuguard.executor;

import io.gpuguard.config.Settings;
import io.gpuguard.executor.halt.Gate;
import io.gpuguard.protocol.BarrierCommit;
import io.gpuguard.protocol.DrainOrder;
import io.gpuguard.protocol.DriverLink;
import io.gpuguard.spark.BarrierRequests;
import io.gpuguard.spark.BlockReports;
import io.gpuguard.spark.CommitRequests;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.support.Optionally;
import io.gpuguard.support.VerifyHook;
import java.util.function.BooleanSupplier;
import org.apache.spark.BarrierTaskContext;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskKilledException;
import org.apache.spark.storage.BlockManagerId;
import org.jspecify.annotations.Nullable;

/** Puts one check, a probe and then the gate, at each way by which data leaves a task. */
final class WaysOut implements BlockReports.Checks {
  private final Settings settings;
  private final Features features;
  private final ContextCheck contexts;
  private final Gate gate;
  private final DriverLink driver;
  private final Optionally announcing = new Optionally("could not tell the driver of a commit");

  WaysOut(
      Settings settings, Features features, ContextCheck contexts, Gate gate, DriverLink driver) {
    this.settings = settings;
    this.features = features;
    this.contexts = contexts;
    this.gate = gate;
    this.driver = driver;
  }

  void guard() {
    features.run(Feature.COMMIT_CHECK, () -> CommitRequests.precede(this::beforeCommit));
    features.run(Feature.CACHE_CHECK, () -> BlockReports.precede(this));
    new Optionally("can't offer GpuGuard.verify(), which will check nothing")
        .run(() -> VerifyHook.register(this::verify));
  }

  void guard(TaskContext task) {
    if (task instanceof BarrierTaskContext) {
      // A Python rank asks on another thread, which must be held too.
      features.run(Feature.BARRIER_CHECK, () -> BarrierRequests.precede(task, () -> check(task)));
    }
  }

  /** Never returns if what has been computed so far is known to be untrustworthy. */
  void check(@Nullable TaskContext task) {
    check(task, () -> false);
  }

  private void beforeCommit() {
    TaskContext task = TaskContext.get();
    check(task);
    if (settings.retriesBarriers && task instanceof BarrierTaskContext) {
      announcing.run(() -> driver.ask(new BarrierCommit(task.stageId())));
    }
  }

  /** The user's own way out waits for a blocked probe, since what it lets through is for good. */
  private void verify() {
    TaskContext task = TaskContext.get();
    BooleanSupplier killed =
        () -> Thread.currentThread().isInterrupted() || (task != null && task.isInterrupted());
    check(task, () -> settings.halts && !killed.getAsBoolean());
    if (settings.halts && killed.getAsBoolean()) {
      throw new TaskKilledException("killed in GpuGuard.verify()");
    }
  }

  private void check(@Nullable TaskContext task, BooleanSupplier insists) {
    try {
      contexts.ofResult(task, insists);
    } finally {
      if (task != null) {
        gate.pass();
      }
    }
    refuseIfHalting();
  }

  /** Spark's own threads are not held: a drain needs them. */
  private void refuseIfHalting() {
    if (gate.isClosed()) {
      throw new IllegalStateException("spark-gpu-guard is halting this executor");
    }
  }

  @Override
  public void beforeCaching() {
    check(TaskContext.get());
  }

  /** The driver has been made to forget a halted executor's blocks. */
  @Override
  public void beforeRegistering() {
    refuseIfHalting();
  }

  @Override
  public boolean receivedMapOutput(int shuffle, long map, BlockManagerId here) {
    refuseIfHalting();
    try {
      return settings.drainTimeout == 0
          || driver.ask(new DrainOrder.Arrival(shuffle, map, here))
              != DrainOrder.Arrival.Sender.A_DRAIN;
    } catch (Exception e) {
      throw new IllegalStateException("the driver did not hear of this map output", e);
    }
  }
}
