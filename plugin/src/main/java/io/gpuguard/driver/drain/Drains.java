package io.gpuguard.driver.drain;

import static java.util.stream.Collectors.toList;
import static java.util.stream.Collectors.toSet;

import io.gpuguard.driver.record.Records;
import io.gpuguard.incident.Detection;
import io.gpuguard.incident.Drain;
import io.gpuguard.incident.Drain.Outcome;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Summary;
import io.gpuguard.protocol.DrainOrder;
import io.gpuguard.protocol.DrainOrder.Arrival;
import io.gpuguard.spark.Decommissions;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.Introspection;
import io.gpuguard.spark.JobAction;
import io.gpuguard.spark.MapOutputs;
import io.gpuguard.spark.MapOutputs.MapOutput;
import io.gpuguard.spark.Pauses;
import io.gpuguard.spark.Removals;
import io.gpuguard.spark.TaskAttempt;
import io.gpuguard.support.Threads;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.LongPredicate;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerExecutorRemoved;
import org.apache.spark.scheduler.SparkListenerJobEnd;
import org.apache.spark.scheduler.SparkListenerJobStart;
import org.apache.spark.storage.BlockManagerId;
import org.jspecify.annotations.Nullable;

/**
 * The driver's side of each drain. It puts the halted executor's removal off until its blocks have
 * been handed on, the tasks that may finish there have, and no running task still has its address.
 */
public final class Drains extends SparkListener {
  private static final class UnderWay {
    final DrainOrder order = new DrainOrder();
    final long since = Threads.now();
    final List<MapOutput> outputs = new ArrayList<>();

    /** Its own tasks that may finish, and then the tasks elsewhere that may fetch from it. */
    final List<TaskAttempt> awaited = new ArrayList<>();

    Incident incident;

    /** Null unless it is still uploading. */
    @Nullable Drain plan;

    List<Long> tasksNotStopped = new ArrayList<>();

    UnderWay(Incident incident) {
      this.incident = incident;
    }
  }

  public final Checkpoints checkpoints;
  private final long timeout;
  private final SparkContext spark;
  private final Features features;
  private final Records records;
  private final Map<String, UnderWay> underWay = new ConcurrentHashMap<>();

  /** By shuffle and map task, until Spark cleans the shuffle up: an upload may come very late. */
  private final Map<Integer, Map<Long, MapOutput>> ordered = new ConcurrentHashMap<>();

  /** The active jobs, by id. Their stages say which shuffles they read. */
  private final Map<Integer, SparkListenerJobStart> jobs = new ConcurrentHashMap<>();

  public Drains(long timeout, SparkContext spark, Features features, Records records) {
    this.timeout = timeout;
    this.spark = spark;
    this.features = features;
    this.records = records;

    checkpoints = new Checkpoints(spark, features);
  }

  /** Answers the executor's offer to drain, in an incident that is not yet on record. */
  public synchronized void plan(
      Incident incident, List<String> blocks, Supplier<List<BlockManagerId>> receivers) {
    UnderWay drain = new UnderWay(incident);
    drain.order.checkpointBlocks.addAll(checkpoints.moving(incident, blocks));
    Drain offer = incident.drain;
    if (offer != null) {
      incident.drain = planUploads(drain, offer, receivers);
      drain.awaited.addAll(
          runningTasks(
              task -> task.executorId.equals(incident.executorId) && mayFinish(task, incident)));
      drain.awaited.forEach(task -> drain.order.mayFinish.add(task.id));
    }
    if (drain.plan == null) {
      Integer lost = checkpoints.moved(incident, Collections.emptyList());
      if (incident.drain != null) {
        incident.drain.checkpointBlocksLost = lost;
      }
    }
    if (drain.plan != null || !drain.awaited.isEmpty()) {
      underWay.put(incident.executorId, drain);
    }
  }

  private Drain planUploads(UnderWay drain, Drain offer, Supplier<List<BlockManagerId>> receivers) {
    String executorId = drain.incident.executorId;
    boolean offersOutputs = offer.outcome == Outcome.UNDER_WAY;
    List<MapOutput> outputs =
        features.get(
            Feature.DRAIN,
            () -> offersOutputs ? MapOutputs.on(spark, executorId) : new ArrayList<>());
    if (outputs == null) {
      return Drain.of(Outcome.CANNOT_MIGRATE);
    } else if (offer.outcome == Outcome.UNVERIFIED
        || (outputs.isEmpty()
            && offer.cachedBlocks == 0
            && drain.order.checkpointBlocks.isEmpty())) {
      return offersOutputs ? Drain.of(Outcome.NOTHING_TO_HAND_ON) : offer;
    }
    drain.order.peers.addAll(receivers.get());
    drain.order.peers.removeIf(peer -> peer.executorId().equals(executorId));
    if (drain.order.peers.isEmpty()) {
      return Drain.of(Outcome.NO_PEER);
    }
    offer.outcome = Outcome.UNDER_WAY;
    offer.mapOutputs = outputs.size();
    drain.outputs.addAll(outputs);
    drain.plan = offer;
    return offer;
  }

  /**
   * Running a task again sends its rows again, unless Spark itself collects or commits them. And
   * Spark fails a job that loses a rank of its last stage.
   */
  private static boolean mayFinish(TaskAttempt task, Incident incident) {
    boolean metTheFault =
        incident.tasks.stream()
            .anyMatch(
                met ->
                    met.reporter
                        && (task.isARank ? met.stage == task.stage : met.taskId == task.id));
    if (task.action == null
        || metTheFault
        || incident.stall != null
        || incident.detectedBy == Detection.HANG) {
      return false;
    }
    boolean logVouches = incident.jobsThatMayHaveSentWrongRows == null;
    return task.action == JobAction.RETURNS_NOTHING
        || (logVouches && (task.action == JobAction.UNKNOWN || task.isARank));
  }

  private List<TaskAttempt> runningTasks(Predicate<TaskAttempt> which) {
    List<TaskAttempt> all = features.get(Feature.DRAIN, () -> TaskAttempt.running(spark));
    return all == null ? Collections.emptyList() : all.stream().filter(which).collect(toList());
  }

  /** Returns null if the executor is to go now. */
  public synchronized @Nullable DrainOrder begin(String executorId, String reason) {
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
    if (features.run(Feature.DRAIN, () -> Decommissions.begin(spark, executorId, reason))) {
      return drain.order;
    }
    forget(executorId, Outcome.CANNOT_MIGRATE);
    return null;
  }

  /**
   * Runs the stopped tasks again. Returns whether the executor should stay, and else removes it.
   */
  public synchronized boolean hear(DrainOrder.Progress progress) {
    String id = progress.executorId;
    UnderWay drain = underWay.get(id);
    if (drain == null) {
      return false;
    }
    drain.tasksNotStopped = progress.notStopped;
    LongPredicate stopped =
        task -> !progress.notStopped.contains(task) && !progress.finishing.contains(task);
    features.run(
        Feature.DRAIN, () -> Removals.rerunTasks(spark, id, stopped, Summary.of(drain.incident)));
    drain.awaited.removeIf(
        task ->
            !task.isRunning()
                || (task.executorId.equals(id) && !progress.finishing.contains(task.id)));
    if (progress.canStay && (drain.plan != null || !drain.awaited.isEmpty())) {
      return true;
    }
    remove(id);
    return false;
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

  /** Records how the uploads ended, unless that has been done. */
  public synchronized void end(DrainOrder.End end) {
    UnderWay drain = underWay.get(end.executorId);
    Drain plan = drain == null ? null : drain.plan;
    if (drain == null || plan == null) {
      return;
    }
    drain.plan = null;
    List<MapOutput> moved = new ArrayList<>(drain.outputs);
    moved.removeIf(output -> output.isOn(end.executorId));
    features.run(Feature.MAP_OUTPUTS, () -> MapOutputs.adopt(spark, end.executorId, moved));
    drain.awaited.addAll(readersOf(moved, end.executorId));
    Drain result = plan.copy();
    result.outcome = end.outcome;
    result.mapOutputsSaved = moved.size();
    result.cachedBlocks = Math.max(plan.cachedBlocks, end.blocks);
    result.cachedBlocksSaved = end.blocksSaved.size();
    result.checkpointBlocksLost = checkpoints.moved(drain.incident, end.blocksSaved);
    result.bytes = end.bytes;
    result.millis = Threads.now() - drain.since;
    result.tasksNotStopped = drain.tasksNotStopped;
    drain.incident = drain.incident.drained(result);
    records.addDrain(drain.incident, result);
  }

  /** A task that is already running keeps the addresses that it was launched with. */
  private List<TaskAttempt> readersOf(List<MapOutput> moved, String executorId) {
    Set<Integer> shuffles = moved.stream().map(output -> output.shuffle).collect(toSet());
    Map<Integer, Set<Object>> read = new HashMap<>();
    jobs.values().forEach(job -> read.putAll(Introspection.shufflesRead(job)));
    // A stage whose job's event has yet to come may read any of them.
    return runningTasks(
        task ->
            !task.executorId.equals(executorId)
                && !Collections.disjoint(
                    shuffles, read.containsKey(task.stage) ? read.get(task.stage) : shuffles));
  }

  private void remove(String executorId) {
    UnderWay drain = forget(executorId, Outcome.TIMED_OUT);
    if (drain != null) {
      features.run(
          Feature.SPARING,
          () -> Removals.remove(spark, executorId, Incident.EXIT_CODE, Summary.of(drain.incident)));
    }
  }

  private synchronized @Nullable UnderWay forget(String executorId, Outcome ifStillUploading) {
    end(new DrainOrder.End(executorId, ifStillUploading));
    return underWay.remove(executorId);
  }

  public Set<String> executors() {
    return underWay.keySet();
  }

  /** The executor's own time-out began before this one, so it has had its chance to report. */
  public void tick() {
    underWay.forEach(
        (id, drain) -> {
          if (Threads.now() - drain.since > timeout) {
            remove(id);
          }
        });
    checkpoints.forgetWhatIsGone();
    features.run(
        Feature.DRAIN,
        () -> ordered.keySet().removeIf(shuffle -> !MapOutputs.hasShuffle(spark, shuffle)));
  }

  @Override
  public void onJobStart(SparkListenerJobStart event) {
    jobs.put(event.jobId(), event);
  }

  @Override
  public void onJobEnd(SparkListenerJobEnd event) {
    jobs.remove(event.jobId());
  }

  @Override
  public void onExecutorRemoved(SparkListenerExecutorRemoved event) {
    forget(event.executorId(), Outcome.EXECUTOR_LOST);
  }

  public void close() {
    underWay.keySet().forEach(id -> forget(id, Outcome.EXECUTOR_LOST));
  }
}
