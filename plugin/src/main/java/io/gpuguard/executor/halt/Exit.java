package io.gpuguard.executor.halt;

import io.gpuguard.shim.Shim;
import io.gpuguard.support.Threads;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/** Runs no shutdown hook and, with the shim, no C exit handler: both hang on a dead GPU. */
public final class Exit {
  private final @Nullable Shim shim;

  public Exit(@Nullable Shim shim) {
    this.shim = shim;
  }

  /** An exit would lose what native code has printed, which may be the only clue. May block. */
  boolean flushNativeOutput() {
    if (shim != null) {
      shim.flushOutput();
    }
    return true;
  }

  /** For an exit that isn't the plugin's. Shutdown hooks are over before this time begins. */
  void limitExitHandlers(long millis) {
    if (shim != null) {
      shim.limitExitHandlers(millis);
    }
  }

  public void now(int status) {
    at(0, status);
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
