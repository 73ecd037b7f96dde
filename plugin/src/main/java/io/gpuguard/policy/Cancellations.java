package io.gpuguard.policy;

import io.gpuguard.policy.Jobs.Job;
import io.gpuguard.record.Summary;
import io.gpuguard.record.Text;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Cancels jobs, and aborts their stages if Spark fails to end them. */
final class Cancellations {
  /**
   * A cancellation normally takes milliseconds. While it is outstanding, the job's tasks can kill
   * more executors.
   */
  private static final long PATIENCE_MILLIS = 5000;

  private static final class Cancellation {
    final String reason;
    final long at;

    Cancellation(String reason, long at) {
      this.reason = reason;
      this.at = at;
    }
  }

  private final Jobs jobs;
  private final Actions actions;
  private final Map<Integer, Cancellation> underWay = new HashMap<>();

  Cancellations(Jobs jobs, Actions actions) {
    this.jobs = jobs;
    this.actions = actions;
  }

  void cancelJob(Job job, String reason, long now) {
    Cancellation cancellation = new Cancellation(Text.block(reason, Summary.MAX_BYTES), now);
    if (underWay.putIfAbsent(job.id, cancellation) == null) {
      actions.cancelJob(job.id, cancellation.reason);
    }
  }

  void cancelStage(int stage, String reason, long now) {
    Cancellation cancellation = new Cancellation(Text.block(reason, Summary.MAX_BYTES), now);
    jobs.using(stage).forEach(job -> underWay.putIfAbsent(job.id, cancellation));
    actions.cancelStage(stage, cancellation.reason);
  }

  /** Aborts the stages that have outlived their cancellation. */
  void enforce(List<Stage> stages, long now) {
    for (Stage stage : stages) {
      Cancellation cancellation = of(stage.id);
      if (cancellation != null && now - cancellation.at >= PATIENCE_MILLIS) {
        actions.abort(stage, cancellation.reason);
      }
    }
  }

  boolean covers(int stage) {
    return of(stage) != null;
  }

  /**
   * Returns the cancellation that covers the stage, or null if a job that is not cancelled still
   * needs it.
   */
  private @Nullable Cancellation of(int stage) {
    List<Job> needing = jobs.using(stage);
    return !needing.isEmpty() && needing.stream().allMatch(job -> underWay.containsKey(job.id))
        ? underWay.get(needing.get(0).id)
        : null;
  }

  boolean covers(Job job) {
    return underWay.containsKey(job.id);
  }

  Set<Integer> jobIds() {
    return new HashSet<>(underWay.keySet());
  }

  /** Returns whether the plugin had cancelled the job. */
  boolean forget(Job job) {
    return underWay.remove(job.id) != null;
  }
}
