package io.gpuguard.policy;

import org.jspecify.annotations.Nullable;

/** A partition of a stage, across the stage's attempts. */
public final class Partition {
  /**
   * Stands for an executor's start, for executors that die before their first task. Any task that
   * succeeds counts as its success.
   */
  static final Partition START = new Partition(Integer.MIN_VALUE, 0);

  final int stage;
  final int index;

  public Partition(int stage, int index) {
    this.stage = stage;
    this.index = index;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof Partition
        && ((Partition) other).stage == stage
        && ((Partition) other).index == index;
  }

  @Override
  public int hashCode() {
    return stage * 1_000_003 + index;
  }

  @Override
  public String toString() {
    return "stage " + stage + ", partition " + index;
  }
}
