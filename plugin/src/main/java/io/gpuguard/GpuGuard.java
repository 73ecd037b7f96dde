package io.gpuguard;

import io.gpuguard.support.VerifyHook;

/** The one call that a job's own code may make. */
public final class GpuGuard {
  private GpuGuard() {}

  /**
   * Returns only if what this executor has computed so far can be trusted. Call it before a task
   * sends results anywhere by itself. If the GPU context is dead, the task is held here and runs
   * again on another executor, and a thread that is no task's gets an exception.
   *
   * <p>It does nothing without the plugin, without a GPU, on the driver or under {@code
   * action=log}.
   */
  public static void verify() {
    VerifyHook.run();
  }
}
