package io.gpuguard.driver.policy;

import io.gpuguard.incident.Incident;
import java.util.LinkedHashSet;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** A partition of a stage, across the stage's attempts. */
public final class Partition {
  final int stage;
  final int index;

  public Partition(int stage, int index) {
    this.stage = stage;
    this.index = index;
  }

  /** Each once, in the incident's order. */
  static Set<Partition> runningIn(Incident incident) {
    Set<Partition> partitions = new LinkedHashSet<>();
    incident.tasks.forEach(task -> partitions.add(new Partition(task.stage, task.partition)));
    return partitions;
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
