package io.gpuguard.policy;

import static java.util.stream.Collectors.toSet;
import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.config.Settings;
import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.protocol.TaskFailure;
import io.gpuguard.record.Blame;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.Samples;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.spark.SparkConf;

/** A policy with a clock and a scheduler to set by hand, and a record of what it did. */
class Rig implements Scheduler, Actions {
  final Map<Integer, String> cancelledStages = new LinkedHashMap<>();
  final Map<Integer, String> cancelledJobs = new LinkedHashMap<>();
  final Map<Integer, String> aborted = new LinkedHashMap<>();
  final Set<String> parked = new HashSet<>();
  final Set<String> paused = new HashSet<>();
  final Map<Partition, Set<String>> keptOff = new HashMap<>();
  final Map<String, ExecutorStatus.Duty> duties = new HashMap<>();
  final List<String> warnings = new ArrayList<>();
  final List<String> released = new ArrayList<>();
  final List<String> quarantined = new ArrayList<>();
  final List<Quarantine> announced = new ArrayList<>();
  final List<Stage> stages = new ArrayList<>();
  final Set<String> atWork = new HashSet<>();

  /** Of the executors that aren't of the default one, 0. Each executor has one slot. */
  final Map<String, Integer> profiles = new HashMap<>();

  final Map<String, ExecutorStatus> live = new LinkedHashMap<>();
  final Settings settings;
  final Policy policy;
  long now = 1;
  private int launched;
  private long taskIds;
  boolean readable = true;

  /** Takes pairs of setting and value. */
  Rig(Object... pairs) {
    SparkConf conf = new SparkConf(false);
    for (int i = 0; i < pairs.length; i += 2) {
      String key = pairs[i].toString();
      conf.set(key.startsWith("spark.") ? key : "spark.gpuGuard." + key, pairs[i + 1].toString());
    }
    settings = new Settings(conf);
    policy = new Policy(settings, this, this);
  }

  void job(int id, Integer... ids) {
    policy.jobStarted(id, new HashSet<>(Arrays.asList(ids)), now);
  }

  String launch(int gpu) {
    return launch("host-" + gpu, Samples.gpu(gpu), null);
  }

  String launch(String host, Gpu gpu, String deviceEvidence) {
    ExecutorStatus status = new ExecutorStatus();
    status.host = host;
    status.gpu = gpu;
    status.deviceEvidence = deviceEvidence;
    return launch(status);
  }

  String launch(ExecutorStatus status) {
    status.executorId = "e" + launched++;
    live.put(status.executorId, status);
    status.starting = true;
    duties.put(status.executorId, policy.status(status, ++now));
    status.starting = false;
    return status.executorId;
  }

  void leave(String executor) {
    forget(executor);
    policy.executorLeft(executor);
  }

  /** An incident of a new executor on this GPU, not yet reported. */
  Incident incident(int gpu, int... tasks) {
    return Samples.incident(launch(gpu), gpu, tasks);
  }

  /** Returns the incident whose fault it shares. */
  String report(Incident incident) {
    incident.tasks.forEach(task -> task.taskId = nextTaskId());
    incident.trial = settings.halts ? null : true;
    String shared = policy.sameFaultAs(incident, ++now);
    policy.incident(incident, ++now);
    if (incident.what().endsExecutor) {
      forget(incident.executorId);
    }
    return shared;
  }

  void forget(String executor) {
    parked.remove(executor);
    paused.remove(executor);
    live.remove(executor);
  }

  long nextTaskId() {
    return ++taskIds;
  }

  void start(String executor, int stage, int partition) {
    policy.taskStarted(executor, stage, partition, nextTaskId(), ++now);
  }

  void fail(String executor, int stage, int partition, long ranMillis) {
    Incident.Task task = new Incident.Task();
    task.stage = stage;
    task.partition = partition;
    task.taskId = nextTaskId();
    task.ranMillis = ranMillis;
    TaskFailure failure = new TaskFailure(executor, task);
    failure.reason = "Its memory is full.";
    policy.taskFailed(failure, ++now);
  }

  static Stage stage(int id, int job, int profile, int slotsNeeded, int running) {
    return new Stage(id, job, profile, slotsNeeded > 1, slotsNeeded, running);
  }

  boolean takesTasks(String executor) {
    return !parked.contains(executor) && !paused.contains(executor);
  }

  void fault(int gpu, int... tasks) {
    report(incident(gpu, tasks));
  }

  void succeed(String executor, int stage, int partition) {
    policy.taskSucceeded(executor, stage, partition, ++now);
  }

  void pass(long millis) {
    now += millis;
    new ArrayList<>(live.values()).forEach(status -> policy.status(status, now));
    policy.tick(now);
  }

  @Override
  public List<Stage> stages() {
    return readable ? stages : null;
  }

  @Override
  public int slots(int profile) {
    return (int) live.keySet().stream().filter(e -> takesTasks(e) && suits(e, profile)).count();
  }

  @Override
  public boolean suits(String executorId, int profile) {
    return live.containsKey(executorId) && profiles.getOrDefault(executorId, 0) == profile;
  }

  @Override
  public boolean isAtWork(String executorId) {
    return atWork.contains(executorId);
  }

  @Override
  public void cancelStage(int stage, String reason) {
    cancelledStages.put(stage, reason);
  }

  @Override
  public void cancelJob(int job, String reason) {
    cancelledJobs.put(job, reason);
  }

  @Override
  public void refuseJob(int job, String reason) {
    cancelledJobs.put(job, reason);
  }

  /** As an operator does, for all of this application's quarantines. */
  void releaseAll() {
    policy.applySharedQuarantines(
        Collections.emptyList(), announced.stream().map(record -> record.id).collect(toSet()), now);
  }

  void hear(List<Quarantine> records) {
    policy.applySharedQuarantines(records, Collections.emptySet(), now);
  }

  @Override
  public void abort(Stage stage, String reason) {
    aborted.put(stage.job, reason);
  }

  @Override
  public void changeState(String executorId, ExecutorState from, ExecutorState to, String reason) {
    parked.remove(executorId);
    paused.remove(executorId);
    if (from == ExecutorState.PARKED) {
      assertThat(isAtWork(executorId)).as("a released executor is at work").isFalse();
      live.remove(executorId);
      released.add(executorId);
    } else if (to != ExecutorState.WORKING) {
      (to.isParked() ? parked : paused).add(executorId);
    }
  }

  @Override
  public void keepOff(int stage, int partition, Set<String> executorIds) {
    keptOff.compute(
        new Partition(stage, partition),
        (key, before) -> executorIds.isEmpty() ? null : executorIds);
  }

  boolean mayRun(String executor, int stage, int partition) {
    return takesTasks(executor)
        && !keptOff
            .getOrDefault(new Partition(stage, partition), Collections.emptySet())
            .contains(executor);
  }

  @Override
  public void warn(String message) {
    warnings.add(message);
  }

  @Override
  public void announce(Quarantine record, Long term) {

    record.stamp("q" + announced.size(), term == null ? null : Duration.ofMillis(term));
    announced.add(record);
    if (record.kind.equals(Quarantine.QUARANTINE)) {
      quarantined.add(
          (record.takesWholeHost() ? "all of " : "")
              + record.host
              + (record.onSuspicion ? " COMPARISON " + term : " EVIDENCE"));
    }
  }

  static Incident hardware(Incident incident) {
    incident.blame = Blame.of(Blame.Target.HARDWARE, "Xid 48.", "");
    incident.blame.proven = true;
    return incident;
  }
}
