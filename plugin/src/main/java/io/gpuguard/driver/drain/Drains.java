package io.gpuguard.driver.drain;

import io.gpuguard.driver.record.Records;
import io.gpuguard.incident.Drain;
import io.gpuguard.incident.Drain.Outcome;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Summary;
import io.gpuguard.protocol.DrainOrder;
import io.gpuguard.protocol.DrainOrder.Arrival;
import io.gpuguard.spark.Decommissions;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.MapOutputs;
import io.gpuguard.spark.MapOutputs.MapOutput;
import io.gpuguard.spark.Pauses;
import io.gpuguard.spark.Removals;
import io.gpuguard.support.Threads;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.LongPredicate;
import java.util.function.Supplier;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerExecutorRemoved;
import org.apache.spark.storage.BlockManagerId;
import org.jspecify.annotations.Nullable;

/** The driver's side of each drain: it puts the executor's removal off until that has ended. */
public final class Drains extends SparkListener {
  private static final class UnderWay {
    final Incident incident;
    final Drain plan;
    final List<MapOutput> outputs;
    final DrainOrder order = new DrainOrder();
    final long since = Threads.now();
    volatile List<Long> tasksNotStopped = new ArrayList<>();

    UnderWay(Incident incident, Drain plan, List<MapOutput> outputs) {
      this.incident = incident;
      this.plan = plan;
      this.outputs = outputs;
    }
  }

  public final RedoTimes redoTimes;
  private final long timeout;
  private final SparkContext spark;
  private final Features features;
  private final Records records;
  private final Map<String, UnderWay> underWay = new ConcurrentHashMap<>();

  /** By shuffle and map task, until Spark cleans the shuffle up: an upload may come very late. */
  private final Map<Integer, Map<Long, MapOutput>> ordered = new ConcurrentHashMap<>();

  public Drains(long timeout, SparkContext spark, Features features, Records records) {
    this.timeout = timeout;
    this.spark = spark;
    this.features = features;
    this.records = records;
    redoTimes = new RedoTimes(spark, features);
  }

  /** Answers the executor's offer to drain, in an incident that is not yet on record. */
  public void plan(Incident incident, Supplier<List<BlockManagerId>> receivers) {
    Drain plan = incident.drain;
    if (plan == null) {
      return;
    }
    boolean offersOutputs = plan.outcome == Outcome.UNDER_WAY;
    List<MapOutput> outputs =
        features.get(
            Feature.DRAIN,
            () -> offersOutputs ? MapOutputs.on(spark, incident.executorId) : new ArrayList<>());
    if (outputs == null) {
      incident.drain = Drain.of(Outcome.CANNOT_MIGRATE);
    } else if (outputs.isEmpty() && plan.cachedBlocks == 0) {
      plan.outcome = offersOutputs ? Outcome.NOTHING_TO_HAND_ON : plan.outcome;
    } else {
      UnderWay drain = new UnderWay(incident, plan, outputs);
      drain.order.peers.addAll(receivers.get());
      drain.order.peers.removeIf(peer -> peer.executorId().equals(incident.executorId));
      if (drain.order.peers.isEmpty()) {
        incident.drain = Drain.of(Outcome.NO_PEER);
      } else {
        plan.outcome = Outcome.UNDER_WAY;
        plan.mapOutputs = outputs.size();
        underWay.put(incident.executorId, drain);
      }
    }
  }

  /** Returns null if the executor is to go now. */
  public @Nullable DrainOrder begin(String executorId, String reason) {
    UnderWay drain = underWay.get(executorId);
    if (drain == null) {
      return null;
    }
    for (MapOutput output : drain.outputs) {
      ordered
          .computeIfAbsent(output.shuffle, id -> new ConcurrentHashMap<>())
          .put(output.map, output);
      drain
          .order
          .mapOutputs
          .computeIfAbsent(output.shuffle, id -> new ArrayList<>())
          .add(output.map);
    }
    // Spark decommissions no executor that is paused.
    features.run(Feature.PAUSING, () -> Pauses.set(spark, executorId, false));
    if (features.run(Feature.DRAIN, () -> redoTimes.addTo(drain.order))
        && features.run(Feature.DRAIN, () -> Decommissions.begin(spark, executorId, reason))) {
      return drain.order;
    }
    record(cutShort(executorId, Outcome.CANNOT_MIGRATE));
    return null;
  }

  public void rerunTasks(DrainOrder.TasksStopped stopped) {
    UnderWay drain = underWay.get(stopped.executorId);
    if (drain != null) {
      drain.tasksNotStopped = stopped.notStopped;
      String reason = Summary.of(drain.incident);
      LongPredicate which = task -> !stopped.notStopped.contains(task);
      features.run(
          Feature.DRAIN, () -> Removals.rerunTasks(spark, stopped.executorId, which, reason));
    }
  }

  public Arrival.Sender take(Arrival arrival) {
    MapOutput output =
        ordered.getOrDefault(arrival.shuffle, Collections.emptyMap()).get(arrival.map);
    if (output == null) {
      return Arrival.Sender.SPARKS_DECOMMISSIONING;
    }
    output.moveTo(arrival.peer);
    return Arrival.Sender.A_DRAIN;
  }

  public void end(DrainOrder.End end) {
    Incident ended = record(end);
    if (ended != null) {
      features.run(
          Feature.SPARING,
          () -> Removals.remove(spark, ended.executorId, Incident.EXIT_CODE, Summary.of(ended)));
    }
  }

  public Set<String> executors() {
    return underWay.keySet();
  }

  /** The executor's own time-out began before this one, so it has had its chance to report. */
  public void tick() {
    underWay.forEach(
        (id, drain) -> {
          if (Threads.now() - drain.since > timeout) {
            end(cutShort(id, Outcome.TIMED_OUT));
          }
        });
    features.run(
        Feature.DRAIN,
        () -> {
          redoTimes.forgetWhatIsGone();
          ordered.keySet().removeIf(shuffle -> !MapOutputs.hasShuffle(spark, shuffle));
        });
  }

  @Override
  public void onExecutorRemoved(SparkListenerExecutorRemoved event) {
    record(cutShort(event.executorId(), Outcome.EXECUTOR_LOST));
  }

  public void close() {
    new ArrayList<>(underWay.keySet()).forEach(id -> record(cutShort(id, Outcome.EXECUTOR_LOST)));
  }

  private static DrainOrder.End cutShort(String executorId, Outcome outcome) {
    return new DrainOrder.End(executorId, outcome, 0, 0);
  }

  /** Returns the whole incident, or null if this drain has been recorded before. */
  private @Nullable Incident record(DrainOrder.End end) {
    UnderWay drain = underWay.remove(end.executorId);
    if (drain == null) {
      return null;
    }
    List<MapOutput> moved = new ArrayList<>(drain.outputs);
    moved.removeIf(output -> output.isOn(end.executorId));
    features.run(Feature.DRAIN, () -> MapOutputs.adopt(spark, end.executorId, moved));
    Drain result = drain.plan.copy();
    result.outcome = end.outcome;
    result.mapOutputsSaved = moved.size();
    result.cachedBlocksSaved = end.cachedBlocksSaved;
    result.bytes = end.bytes;
    result.millis = Threads.now() - drain.since;
    result.tasksNotStopped = drain.tasksNotStopped;
    Incident ended = drain.incident.drained(result);
    records.addDrain(ended, result);
    return ended;
  }
}
