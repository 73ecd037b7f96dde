package io.gpuguard.policy;

import io.gpuguard.record.Quarantine;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** The actions that the policy can take in Spark. No method blocks. */
public interface Actions {
  void cancelStage(int stage, String reason);

  void cancelJob(int job, String reason);

  /**
   * Fails a barrier job that Spark has not accepted for want of slots. May be called again for the
   * same job.
   */
  void refuseJob(int job, String reason);

  /** Aborts a stage that is still running although its job was cancelled. */
  void abort(Stage stage, String reason);

  /** An executor that leaves {@code PARKED} exits, so that a new executor can take its GPU. */
  void changeState(String executorId, ExecutorState from, ExecutorState to, String reason);

  /**
   * Keeps the partition's next attempt off exactly these executors. They go on taking other tasks.
   */
  void keepOff(int stage, int partition, Set<String> executorIds);

  void warn(String message);

  /**
   * Records a quarantine that has no id or times yet. The term is in milliseconds, and null if the
   * quarantine lasts until an operator releases it.
   */
  void announce(Quarantine record, @Nullable Long term);
}
