package io.gpuguard.driver;

import io.gpuguard.config.Settings;
import io.gpuguard.incident.ExecutorStatus;
import io.gpuguard.incident.Gpu;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Samples;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.spark.SparkConf;

/** A judge with a clock to turn by hand, and a record of its rulings. */
final class Bench implements Cluster {
  final Map<Integer, String> cancelledStages = new LinkedHashMap<>();
  final Map<Integer, String> cancelledJobs = new LinkedHashMap<>();
  final Set<String> parked = new HashSet<>();
  final List<String> released = new ArrayList<>();
  final List<String> quarantined = new ArrayList<>();
  final Judge judge;
  long now = 1;
  private int executors;

  /** Takes pairs of setting and value. */
  Bench(boolean hostsArePods, Object... settings) {
    SparkConf conf = new SparkConf(false);
    for (int i = 0; i < settings.length; i += 2) {
      conf.set("spark.gpuGuard." + settings[i], settings[i + 1].toString());
    }
    Settings parsed = new Settings(conf);
    judge = new Judge(parsed, parsed.quarantineEnabled, hostsArePods, this);
  }

  void job(int id, Integer... stages) {
    judge.jobs.started(id, new HashSet<>(Arrays.asList(stages)), now);
  }

  String launch(int gpu) {
    return launch("host-" + gpu, Samples.gpu(gpu), null);
  }

  String launch(String host, Gpu gpu, String sickness) {
    ExecutorStatus status = new ExecutorStatus();
    status.executorId = "e" + executors++;
    status.host = host;
    status.gpu = gpu;
    status.sickness = sickness;
    judge.status(status, ++now);
    return status.executorId;
  }

  /** An incident of a new executor on this GPU, not yet reported. */
  Incident incident(int gpu, int... tasks) {
    return Samples.incident(launch(gpu), gpu, tasks);
  }

  void report(Incident incident) {
    judge.link(incident, ++now);
    judge.rule(incident, ++now);
  }

  void fault(int gpu, int... tasks) {
    report(incident(gpu, tasks));
  }

  void succeed(String executor, int stage, int partition) {
    judge.taskEnded(executor, new Partition(stage, partition), true, ++now);
  }

  void pass(long millis) {
    now += millis;
    // As their status messages would.
    judge.fleet.members().forEach(member -> member.heardAt = now);
    judge.tick(now);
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
  public void park(String executorId, String reason) {
    parked.add(executorId);
  }

  @Override
  public void release(String executorId) {
    parked.remove(executorId);
    released.add(executorId);
  }

  @Override
  public void quarantined(Card card) {
    quarantined.add(card.host + " " + card.standing + " " + card.term);
  }
}
