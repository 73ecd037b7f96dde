package io.gpuguard.policy;

import static java.util.stream.Collectors.toList;

import io.gpuguard.support.Latest;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** The active jobs and their stages: from Spark's events, and from the scheduler if one is lost. */
final class Jobs {
  private static final long UNSEEN_MILLIS = TimeUnit.HOURS.toMillis(1);

  static final class Job {
    final int id;
    final NoProgressLimit noProgressLimit = new NoProgressLimit();
    final Set<Integer> stages = new HashSet<>();
    private long lastSeen;

    /** How many halts the whole application has had since this job began. */
    int halts;

    @Nullable String lastIncident;

    /** Null unless the plugin has cancelled the job. */
    @Nullable String whyCancelled;

    long cancelledAt;

    private Job(int id) {
      this.id = id;
    }

    boolean isCancelled() {
      return whyCancelled != null;
    }

    /** The first cancellation stands. */
    void cancelled(String reason, long now) {
      if (!isCancelled()) {
        whyCancelled = reason;
        cancelledAt = now;
      }
    }
  }

  private final Map<Integer, Job> active = new TreeMap<>();
  private final Map<Integer, Stage> lastViews = new HashMap<>();
  private final Set<Integer> endedStages = Latest.set();

  /** A barrier job that runs again has a new last stage, which goes by the first one's id. */
  private final Map<Integer, Integer> firstRuns = new HashMap<>();

  void started(int id, Set<Integer> stages, long now) {
    Job job = active.computeIfAbsent(id, Job::new);
    job.lastSeen = now;
    job.stages.addAll(stages);
    stages.forEach(endedStages::remove);
  }

  void ranAgain(int firstStage, int stage) {
    firstRuns.put(stage, firstStage);
  }

  Partition partition(int stage, int index) {
    return new Partition(firstRuns.getOrDefault(stage, stage), index);
  }

  void observe(List<Stage> stages, long now) {
    for (Stage stage : stages) {
      List<Job> known = using(stage.id);
      known.forEach(job -> job.lastSeen = now);
      if (known.isEmpty() && stage.isSubmitted()) {
        started(stage.job, Collections.singleton(stage.id), now);
      }
      if (stage.isSubmitted()) {
        lastViews.put(stage.id, stage);
      }
    }
  }

  /** Returns the stage as it was last seen, or an ordinary stage if it was never seen. */
  Stage stage(int id) {
    return lastViews.getOrDefault(id, new Stage(id, -1, 0, false, 1, 0));
  }

  /**
   * Returns the jobs that the scheduler has not listed for long. Spark has probably dropped the
   * events of their end.
   */
  List<Job> longUnseen(long now) {
    return where(job -> now - job.lastSeen > UNSEEN_MILLIS);
  }

  /** Returns the stages that no other job needs. */
  Set<Integer> remove(Job job) {
    active.remove(job.id);
    Set<Integer> stages = new HashSet<>(job.stages);
    active.values().forEach(other -> stages.removeIf(other.stages::contains));
    lastViews.keySet().removeAll(stages);
    firstRuns.keySet().removeAll(stages);
    stages.forEach(endedStages::add);
    return stages;
  }

  /** False for a stage that was never heard of: its faults must count against something. */
  boolean hasEnded(int stage) {
    return endedStages.contains(stage);
  }

  /** False while a job that is not cancelled still needs the stage. */
  boolean isCancelled(int stage) {
    List<Job> needing = using(stage);
    return !needing.isEmpty() && needing.stream().allMatch(Job::isCancelled);
  }

  @Nullable Job get(int id) {
    return active.get(id);
  }

  List<Job> using(int stage) {
    // No stream, because this runs for each task that ends.
    List<Job> users = new ArrayList<>(1);
    for (Job job : active.values()) {
      if (job.stages.contains(stage)) {
        users.add(job);
      }
    }
    return users;
  }

  List<Job> where(Predicate<Job> which) {
    return active.values().stream().filter(which).collect(toList());
  }
}
