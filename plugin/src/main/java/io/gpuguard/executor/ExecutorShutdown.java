package io.gpuguard.executor;

import io.gpuguard.record.Detection;
import io.gpuguard.spark.Introspection;
import io.gpuguard.task.Failure;
import org.apache.hadoop.util.ShutdownHookManager;
import org.jspecify.annotations.Nullable;

/** Reports and bounds an exit that Spark or another plugin has begun. */
final class ExecutorShutdown {
  /**
   * Hadoop runs its hooks in turn. Spark's, of priority 40, cut the executor off from the driver.
   */
  private static final int BEFORE_SPARKS_HOOKS = 1000;

  private final ThisExecutor executor;

  ExecutorShutdown(ThisExecutor executor) {
    this.executor = executor;
  }

  /** Call from the thread that starts the plugins. */
  void watch(@Nullable RecentLogs logs) {
    Thread starter = Thread.currentThread();
    ShutdownHookManager.get().addShutdownHook(() -> begins(starter, logs), BEFORE_SPARKS_HOOKS);
  }

  private void begins(Thread starter, @Nullable RecentLogs logs) {
    if (executor.settings.halts && executor.identity.usesGpu() && executor.shim != null) {
      // The time begins after the shutdown hooks.
      executor.shim.limitExitHandlers(executor.settings.haltDeadline);
    }
    // A plugin either throws, and Spark logs that, or it logs for itself and exits.
    if (Introspection.isExitingFromItsStart(starter)
        || (logs != null && Introspection.isBackend(logs.startersLogger))) {
      startFailed(new Failure(logs == null ? null : logs.startersError, null));
    }
  }

  private void startFailed(Failure failure) {
    if (executor.settings.halts && failure.provesContextDead()) {
      // Spark's own hook would wait half a minute for the thread that is exiting.
      executor.verdict.reach(Detection.FAILED_START, failure.code, failure);
      executor.gate.pass();
    } else if (executor.identity.usesGpu() || failure.shows.cudaException() != null) {
      executor.reports.of(Detection.FAILED_START, failure.code, failure);
    }
  }
}
