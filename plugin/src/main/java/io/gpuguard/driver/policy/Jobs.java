package io.gpuguard.driver.policy;

import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** The active jobs and their stages: from Spark's events, and from the scheduler if one is lost. */
final class Jobs {
  private static final long UNSEEN_MILLIS = TimeUnit.HOURS.toMillis(1);

  static final class Job {
    final int id;
    private final Set<Integer> stages = new HashSet<>();
    private long lastSeen;
    private int incidents;
    private int halts;
    private @Nullable String lastIncident;

    private Job(int id) {
      this.id = id;
    }

    /** In the whole application, since this job began. */
    int incidents() {
      return incidents;
    }

    @Nullable String lastIncident() {
      return lastIncident;
    }
  }

  private final Map<Integer, Job> active = new TreeMap<>();
  private final Latest<Integer> endedStages = new Latest<>();

  void started(int id, Set<Integer> stages, long now) {
    Job job = active.computeIfAbsent(id, Job::new);
    job.lastSeen = now;
    job.stages.addAll(stages);
    stages.forEach(endedStages::remove);
  }

  void observe(List<Stage> stages, long now) {
    for (Stage stage : stages) {
      List<Job> known = using(stage.id);
      known.forEach(job -> job.lastSeen = now);
      if (known.isEmpty()) {
        started(stage.job, Collections.singleton(stage.id), now);
      }
    }
  }

  /** Spark has probably failed to announce their end. */
  List<Job> longUnseen(long now) {
    return where(job -> now - job.lastSeen > UNSEEN_MILLIS);
  }

  /** Returns the stages that no other job needs. */
  Set<Integer> remove(Job job) {
    active.remove(job.id);
    Set<Integer> stages = new HashSet<>(job.stages);
    active.values().forEach(other -> stages.removeIf(other.stages::contains));
    return stages;
  }

  void markEnded(Set<Integer> stages) {
    stages.forEach(endedStages::add);
  }

  void sawIncident(String id, boolean halted) {
    for (Job job : active.values()) {
      job.incidents++;
      job.halts += halted ? 1 : 0;
      job.lastIncident = id;
    }
  }

  int haltsInOldest() {
    return active.values().stream().mapToInt(job -> job.halts).max().orElse(0);
  }

  /** False for a stage that was never heard of: its faults must count against something. */
  boolean hasEnded(int stage) {
    return endedStages.contains(stage);
  }

  @Nullable Job get(int id) {
    return active.get(id);
  }

  List<Job> using(int stage) {
    return where(job -> job.stages.contains(stage));
  }

  List<Job> usingAny(Set<Integer> stages) {
    return where(job -> !Collections.disjoint(job.stages, stages));
  }

  List<Job> usingNone(Set<Integer> stages) {
    return where(job -> Collections.disjoint(job.stages, stages));
  }

  private List<Job> where(Predicate<Job> which) {
    return active.values().stream().filter(which).collect(Collectors.toList());
  }
}
