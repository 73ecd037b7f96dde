package io.gpuguard.driver;

import io.gpuguard.driver.record.Records;
import io.gpuguard.incident.Drain;
import io.gpuguard.incident.Drain.Outcome;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Summary;
import io.gpuguard.spark.DrainInternals;
import io.gpuguard.spark.DrainInternals.MapOutput;
import io.gpuguard.spark.DriverInternals;
import io.gpuguard.support.Optionally;
import io.gpuguard.support.Threads;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerExecutorRemoved;
import org.jspecify.annotations.Nullable;

/** The driver's side of each drain: it puts the executor's removal off until that has ended. */
final class Drains extends SparkListener {
  private static final class UnderWay {
    final Incident incident;
    final Drain plan;
    final List<MapOutput> outputs;
    final List<String> peers;
    final long since = Threads.now();

    UnderWay(Incident incident, Drain plan, List<MapOutput> outputs, List<String> peers) {
      this.incident = incident;
      this.plan = plan;
      this.outputs = outputs;
      this.peers = peers;
    }
  }

  private final long timeout;
  private final DriverInternals executors;
  private final DrainInternals shuffles;
  private final Records records;
  private final Map<String, UnderWay> underWay = new ConcurrentHashMap<>();
  private final Optionally draining = new Optionally("can't drain an executor on this Spark");

  Drains(long timeout, DriverInternals executors, DrainInternals shuffles, Records records) {
    this.timeout = timeout;
    this.executors = executors;
    this.shuffles = shuffles;
    this.records = records;
  }

  /** Answers the executor's offer to drain, in an incident that is not yet on record. */
  void plan(Incident incident, Supplier<List<String>> receivers) {
    Drain plan = incident.drain;
    if (plan == null || plan.outcome != Outcome.UNDER_WAY) {
      return;
    }
    List<MapOutput> outputs = draining.get(() -> shuffles.outputsOn(incident.executorId));
    List<String> peers = receivers.get();
    peers.remove(incident.executorId);
    if (outputs == null) {
      plan.outcome = Outcome.CANNOT_MIGRATE;
    } else if (outputs.isEmpty() && plan.cachedBlocks == 0) {
      plan.outcome = Outcome.NOTHING_TO_HAND_ON;
    } else if (peers.isEmpty()) {
      plan.outcome = Outcome.NO_PEER;
      plan.cachedBlocks = 0;
    } else {
      plan.mapOutputs = outputs.size();
      underWay.put(incident.executorId, new UnderWay(incident, plan, outputs, peers));
    }
  }

  /** Returns null if the executor is to go now. */
  Drain.@Nullable Order begin(String executorId, String reason) {
    UnderWay drain = underWay.get(executorId);
    if (drain == null) {
      return null;
    } else if (!executors.park(executorId, reason)
        || !draining.run(
            () -> shuffles.rerunTasksOf(executorId, drain.plan.tasksNotStopped, reason))) {
      record(cutShort(executorId, Outcome.CANNOT_MIGRATE));
      return null;
    }
    return new Drain.Order(
        drain.outputs.stream().flatMapToLong(o -> LongStream.of(o.shuffle, o.map)).toArray(),
        drain.peers);
  }

  void end(Drain.Report report) {
    Incident ended = record(report);
    if (ended != null) {
      executors.remove(ended.executorId, Incident.EXIT_CODE, Summary.of(ended));
    }
  }

  /** The executor's own time-out began before this one, so it has had its chance to report. */
  void tick() {
    underWay.forEach(
        (id, drain) -> {
          if (Threads.now() - drain.since > timeout) {
            end(cutShort(id, Outcome.TIMED_OUT));
          }
        });
  }

  @Override
  public void onExecutorRemoved(SparkListenerExecutorRemoved event) {
    record(cutShort(event.executorId(), Outcome.EXECUTOR_LOST));
  }

  void close() {
    new ArrayList<>(underWay.keySet()).forEach(id -> record(cutShort(id, Outcome.EXECUTOR_LOST)));
  }

  private static Drain.Report cutShort(String executorId, Outcome outcome) {
    return new Drain.Report(executorId, outcome, 0, 0);
  }

  /** Returns the whole incident, or null if this drain has been recorded before. */
  private @Nullable Incident record(Drain.Report report) {
    UnderWay drain = underWay.remove(report.executorId);
    if (drain == null) {
      return null;
    }
    List<MapOutput> moved =
        drain.outputs.stream().filter(o -> !o.isOn(report.executorId)).collect(Collectors.toList());
    draining.run(() -> shuffles.adopt(report.executorId, moved));
    Drain result = drain.plan.ended(report, moved.size(), Threads.now() - drain.since);
    Incident ended = drain.incident.drained(result);
    records.addDrain(ended, result);
    return ended;
  }
}
