package io.gpuguard.driver.policy;

import static org.assertj.core.api.Assertions.assertThat;

import io.gpuguard.config.Settings;
import io.gpuguard.incident.Blame;
import io.gpuguard.incident.Gpu;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Quarantine;
import io.gpuguard.incident.Samples;
import io.gpuguard.protocol.ExecutorStatus;
import java.util.ArrayList;
import java.util.Arrays;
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

  String launch(String host, Gpu gpu, String sickness) {
    ExecutorStatus status = new ExecutorStatus();
    status.host = host;
    status.gpu = gpu;
    status.sickness = sickness;
    return launch(status);
  }

  String launch(ExecutorStatus status) {
    status.executorId = "e" + launched++;
    live.put(status.executorId, status);
    status.starting = true;
    policy.status(status, ++now);
    status.starting = false;
    return status.executorId;
  }

  void leave(String executor) {
    parked.remove(executor);
    live.remove(executor);
    policy.executorLeft(executor);
  }

  /** An incident of a new executor on this GPU, not yet reported. */
  Incident incident(int gpu, int... tasks) {
    return Samples.incident(launch(gpu), gpu, tasks);
  }

  Attribution report(Incident incident) {
    Attribution attribution = policy.attribute(incident, ++now);
    policy.count(attribution, ++now);
    if (incident.pythonWorker == null) {
      live.remove(incident.executorId);
    }
    return attribution;
  }

  void fault(int gpu, int... tasks) {
    report(incident(gpu, tasks));
  }

  void succeed(String executor, int stage, int partition) {
    policy.taskSucceeded(executor, new Partition(stage, partition), ++now);
  }

  void pass(long millis) {
    now += millis;
    new ArrayList<>(live.values()).forEach(status -> policy.status(status, now));
    policy.tick(now);
  }

  @Override
  public List<Stage> stages() {
    return stages;
  }

  @Override
  public int slots(int profile) {
    return (int)
        live.keySet().stream().filter(e -> !parked.contains(e) && suits(e, profile)).count();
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
  public void abort(Stage stage, String reason) {
    aborted.put(stage.job, reason);
  }

  @Override
  public void park(String executorId, String reason) {
    parked.add(executorId);
  }

  @Override
  public void release(String executorId) {
    assertThat(isAtWork(executorId)).as("a released executor is at work").isFalse();
    parked.remove(executorId);
    live.remove(executorId);
    released.add(executorId);
  }

  @Override
  public void announce(Quarantine record, long term) {
    announced.add(record);
    if (record.kind.equals(Quarantine.QUARANTINE)) {
      quarantined.add(
          (record.takesWholeHost() ? "all of " : "")
              + record.host
              + (record.onSuspicion ? " SUSPICION " : " EVIDENCE ")
              + term);
    }
  }

  static Incident hardware(Incident incident) {
    incident.blame = Blame.of(Blame.Target.HARDWARE, "Xid 48.", "");
    return incident;
  }
}
