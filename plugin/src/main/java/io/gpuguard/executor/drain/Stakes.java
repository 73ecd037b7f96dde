package io.gpuguard.executor.drain;

import org.jspecify.annotations.Nullable;

/** Weighs the rest of a drain against making again what it has yet to send. It has no clock. */
final class Stakes {
  /** Any loss also costs a failed fetch and a new attempt of its stage. */
  static final long GRACE_MILLIS = 2000;

  private final int slots;
  private final long start;
  private long lastProgress;
  private int done;
  private int left;
  private int irreplaceableLeft;
  private long redoMillisLeft;

  /** While the executor drains, its slots could have been making the rest again. */
  Stakes(int slots, long now) {
    this.slots = slots;
    start = now;
    lastProgress = now;
  }

  /** The time is null for a parcel that can't simply be made again. */
  synchronized void add(@Nullable Long redoMillis) {
    change(redoMillis, 1);
  }

  synchronized void sent(@Nullable Long redoMillis, long now) {
    change(redoMillis, -1);
    done++;
    lastProgress = now;
  }

  private void change(@Nullable Long redoMillis, int by) {
    left += by;
    irreplaceableLeft += redoMillis == null ? by : 0;
    redoMillisLeft += redoMillis == null ? 0 : by * redoMillis;
  }

  synchronized boolean isQuickerToRedo(long now) {
    // The first parcels also pay for the connections, so the pace is judged only after a while.
    long atThisPace = done == 0 || now - start < GRACE_MILLIS ? 0 : (now - start) * left / done;
    return irreplaceableLeft == 0
        && Math.max(atThisPace, now - lastProgress) > GRACE_MILLIS + redoMillisLeft / slots;
  }
}
