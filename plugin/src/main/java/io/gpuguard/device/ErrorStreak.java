package io.gpuguard.device;

import java.util.concurrent.atomic.AtomicInteger;

/** Counts tasks in a row that fail with a non-fatal CUDA error. */
public final class ErrorStreak {
  private final int limit;
  private final AtomicInteger length = new AtomicInteger();

  /** A limit of 0 is never reached. */
  public ErrorStreak(int limit) {
    this.limit = limit;
  }

  public void succeeded() {
    // Read first: healthy tasks should not fight over a cache line.
    if (length.get() != 0) {
      length.set(0);
    }
  }

  /** Returns whether this failure, with the code of its CUDA exception, completes the streak. */
  public boolean failed(Classification failure, int code) {
    boolean counts =
        failure.cudaException() != null
            && !failure.outOfMemory()
            && code != CudaCode.OUT_OF_MEMORY.number;
    return limit > 0 && counts && length.incrementAndGet() >= limit;
  }
}
