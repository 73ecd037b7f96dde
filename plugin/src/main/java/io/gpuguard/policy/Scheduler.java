package io.gpuguard.policy;

import java.util.List;
import org.jspecify.annotations.Nullable;

/** What the policy asks Spark's scheduler directly, because a listener's events can be dropped. */
public interface Scheduler {
  /** Null if this Spark's scheduler can't be read. */
  @Nullable List<Stage> stages();

  /** How many tasks of this resource profile the executors that take tasks can run at once. */
  int slots(int profile);

  /** Whether the executor is alive and its resource profile can run this profile's tasks. */
  boolean suits(String executorId, int profile);

  boolean isAtWork(String executorId);
}
