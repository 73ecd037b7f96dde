package io.gpuguard.executor;

import io.gpuguard.shim.Shim;
import io.gpuguard.support.Threads;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/**
 * Ends the process without running shutdown hooks or, if the shim is loaded, C exit handlers. Both
 * can hang on a dead GPU.
 */
final class ProcessExit {
  private final @Nullable Shim shim;

  ProcessExit(@Nullable Shim shim) {
    this.shim = shim;
  }

  /** An exit would lose what native code has printed, which may be the only clue. May block. */
  void flushNativeOutput() {
    if (shim != null) {
      shim.flushOutput();
    }
  }

  /**
   * Limits the C exit handlers' time, for an exit that isn't the plugin's. The time begins after
   * the shutdown hooks.
   */
  void limitExitHandlers(long millis) {
    if (shim != null) {
      shim.limitExitHandlers(millis);
    }
  }

  void at(long time, int status) {
    if (shim != null) {
      shim.exitAfter(time - Threads.now(), status);
    }
    while (Threads.now() < time) {
      LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(time - Threads.now()));
    }
    Runtime.getRuntime().halt(status);
  }
}
