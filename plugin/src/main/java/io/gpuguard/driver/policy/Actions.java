package io.gpuguard.driver.policy;

import io.gpuguard.incident.Quarantine;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** What the policy can do. No method blocks. */
public interface Actions {
  void cancelStage(int stage, String reason);

  void cancelJob(int job, String reason);

  /**
   * Fails a barrier job that Spark has not accepted for want of slots. May be called again for the
   * same job.
   */
  void refuseJob(int job, String reason);

  /** Fails a stage by other means, after cancelling has left it running. */
  void abort(Stage stage, String reason);

  /** Leaving {@code PARKED} ends the executor, so that a new one takes its GPU. */
  void treat(String executorId, Treatment from, Treatment to, String reason);

  /**
   * Keeps the partition's next attempt off these executors, and no others. They go on taking other
   * tasks.
   */
  void keepOff(int stage, int partition, Set<String> executorIds);

  void warn(String message);

  /**
   * Puts on record a quarantine that has no id or times yet. The term is in milliseconds, and null
   * if it lasts until an operator releases it.
   */
  void announce(Quarantine record, @Nullable Long term);
}
