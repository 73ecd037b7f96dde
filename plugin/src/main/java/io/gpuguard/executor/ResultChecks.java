package io.gpuguard.executor;

import io.gpuguard.protocol.DrainOrder;
import io.gpuguard.spark.CheckedEndpoint.BarrierRequests;
import io.gpuguard.spark.CheckedEndpoint.BlockReports;
import io.gpuguard.spark.CheckedEndpoint.CommitRequests;
import io.gpuguard.spark.Feature;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.VerifyHook;
import io.gpuguard.task.RunningTask;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.spark.BarrierTaskContext;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskKilledException;
import org.apache.spark.storage.BlockManagerId;
import org.jspecify.annotations.Nullable;

/**
 * Checks the CUDA context wherever data leaves a task: its result, a commit, a cached block and a
 * barrier message. Each check is a probe followed by the {@link Gate}.
 */
final class ResultChecks implements BlockReports.Checks {
  private final ThisExecutor executor;

  ResultChecks(ThisExecutor executor) {
    this.executor = executor;
  }

  void guard() {
    executor.features.install(
        Feature.COMMIT_CHECK, () -> CommitRequests.precede(this::beforeSending));
    executor.features.install(Feature.CACHE_CHECK, () -> BlockReports.precede(this));
    new BestEffort("can't offer GpuGuard.verify(), which will check nothing")
        .run(() -> VerifyHook.register(this::beforeSending));
  }

  void guard(TaskContext task) {
    if (task instanceof BarrierTaskContext) {
      // A Python rank asks on another thread, which must be held too.
      executor.features.install(
          Feature.BARRIER_CHECK, () -> BarrierRequests.precede(task, () -> check(task, true)));
    }
  }

  /** Spark can't be made to fail a task from here, so even a killed task waits for the probe. */
  void beforeSuccess(RunningTask task) {
    try {
      if (executor.settings.verifyResults) {
        executor.contexts.ofResult(() -> false);
      }
    } finally {
      executor.gate.passToSucceed(task);
    }
  }

  /** Before a commit, and for a job's own call to verify(). */
  private void beforeSending() {
    check(TaskContext.get(), true);
  }

  /** Never returns if what has been computed so far is known to be untrustworthy. */
  private void check(@Nullable TaskContext task, boolean isPartOfFinishing) {
    AtomicBoolean killed = new AtomicBoolean();
    try {
      executor.contexts.ofResult(
          () -> {
            killed.set(
                Thread.currentThread().isInterrupted() || (task != null && task.isInterrupted()));
            return killed.get();
          });
    } finally {
      if (task != null && isPartOfFinishing) {
        executor.gate.passIfAllowedToFinish(task);
      } else if (task != null) {
        executor.gate.pass(task);
      }
    }
    if (killed.get()) {
      throw new TaskKilledException("killed while spark-gpu-guard was waiting for the CUDA driver");
    } else if (task == null) {
      refuseIfHalting();
    }
  }

  /** Spark's own threads are not held: a drain needs them. */
  private void refuseIfHalting() {
    if (executor.isHalting()) {
      throw new IllegalStateException("spark-gpu-guard is halting this executor");
    }
  }

  @Override
  public void beforeCaching() {
    check(TaskContext.get(), false);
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
      return executor.settings.drainTimeout == 0
          || executor.driver.ask(new DrainOrder.Arrival(shuffle, map, here))
              != DrainOrder.Arrival.Sender.A_DRAIN;
    } catch (Exception e) {
      throw new IllegalStateException("the driver did not hear of this map output", e);
    }
  }
}
