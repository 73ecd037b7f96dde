package io.gpuguard.drain;

import static java.util.stream.Collectors.toList;
import static java.util.stream.Collectors.toSet;

import io.gpuguard.protocol.DrainOrder;
import io.gpuguard.protocol.DrainOrder.Arrival;
import io.gpuguard.protocol.MissingCheckpoint;
import io.gpuguard.record.Detection;
import io.gpuguard.record.Drain;
import io.gpuguard.record.Drain.Outcome;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Summary;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.Introspection;
import io.gpuguard.spark.JobAction;
import io.gpuguard.spark.MapOutputs;
import io.gpuguard.spark.MapOutputs.MapOutput;
import io.gpuguard.spark.Offers;
import io.gpuguard.spark.Removals;
import io.gpuguard.spark.TaskAttempt;
import io.gpuguard.support.Threads;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.BiConsumer;
import java.util.function.LongPredicate;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.SparkListenerJobStart;
import org.apache.spark.storage.BlockManagerId;
import org.jspecify.annotations.Nullable;

/**
 * The driver's side of a drain, in which a halted executor uploads its shuffle files and cached
 * blocks to its peers. The executor's removal is put off until the uploads are over, the tasks that
 * may finish on it have finished, and no running task still fetches from it.
 */
public final class Drains {
  private static final class UnderWay {
    final DrainOrder order = new DrainOrder();
    final long since = Threads.now();
    final List<MapOutput> outputs = new ArrayList<>();

    /**
     * The executor's own tasks that may finish, and then the tasks elsewhere that may fetch from
     * it.
     */
    final List<TaskAttempt> awaited = new ArrayList<>();

    Incident incident;

    /** Null unless the executor is still uploading. */
    @Nullable Drain plan;

    List<Long> tasksNotStopped = new ArrayList<>();

    UnderWay(Incident incident) {
      this.incident = incident;
    }
  }

  private final Checkpoints checkpoints;
  private final Offers offers;
  private final long timeout;
  private final SparkContext spark;
  private final Features features;
  private final BiConsumer<Incident, Drain> record;
  private final Map<String, UnderWay> underWay = new HashMap<>();

  /** By shuffle and map task, until Spark cleans the shuffle up: an upload may come very late. */
  private final Map<Integer, Map<Long, MapOutput>> ordered = new HashMap<>();

  /** The active jobs, by id. Their stages say which shuffles they read. */
  private final Map<Integer, SparkListenerJobStart> jobs = new HashMap<>();

  public Drains(
      long timeout, SparkContext spark, Features features, BiConsumer<Incident, Drain> record) {
    this.timeout = timeout;
    this.spark = spark;
    this.features = features;
    this.record = record;
    offers = new Offers(spark, features);

    checkpoints = new Checkpoints(spark, features);
  }

  /** Decides what the executor is to upload. The incident has not been recorded yet. */
  public void plan(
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
   * A task may finish on the halted executor if running it again would send its rows to an outside
   * system twice. Output that Spark collects or commits is safe to compute again. A rank of a
   * barrier job's last stage may finish too, because Spark fails a job that loses one.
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
    boolean heldEveryFailingCall = incident.jobsThatMayHaveSentWrongRows == null;
    return task.action == JobAction.RETURNS_NOTHING
        || (heldEveryFailingCall && (task.action == JobAction.UNKNOWN || task.isARank));
  }

  private List<TaskAttempt> runningTasks(Predicate<TaskAttempt> which) {
    List<TaskAttempt> all = features.get(Feature.DRAIN, () -> TaskAttempt.running(spark));
    return all == null ? Collections.emptyList() : all.stream().filter(which).collect(toList());
  }

  /** Returns null if the executor is to be removed now. */
  public @Nullable DrainOrder begin(String executorId, String reason) {
    UnderWay drain = underWay.get(executorId);
    if (drain == null) {
      return null;
    }
    for (MapOutput output : drain.outputs) {
      ordered.computeIfAbsent(output.shuffle, id -> new HashMap<>()).put(output.map, output);
      drain
          .order
          .mapOutputs
          .computeIfAbsent(output.shuffle, id -> new ArrayList<>())
          .add(output.map);
    }
    if (offers.decommission(Feature.DRAIN, executorId, reason)) {
      return drain.order;
    }
    forget(executorId, Outcome.CANNOT_MIGRATE);
    return null;
  }

  /**
   * Has Spark run the stopped tasks again. Returns whether the executor should stay, and removes it
   * if not.
   */
  public boolean onProgress(DrainOrder.Progress progress) {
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

  public Arrival.Sender onMapOutputArrived(Arrival arrival) {
    MapOutput output =
        ordered.getOrDefault(arrival.shuffle, Collections.emptyMap()).get(arrival.map);
    if (output == null) {
      return Arrival.Sender.SPARKS_DECOMMISSIONING;
    }
    output.moveTo(arrival.peer);
    return Arrival.Sender.A_DRAIN;
  }

  /** Records how the uploads ended, unless that has been done. */
  public void end(DrainOrder.End end) {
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
    record.accept(drain.incident, result);
  }

  /** A task that is already running keeps the addresses that it was launched with. */
  private List<TaskAttempt> readersOf(List<MapOutput> moved, String executorId) {
    Set<Integer> shuffles = moved.stream().map(output -> output.shuffle).collect(toSet());
    Map<Integer, Set<Object>> read = new HashMap<>();
    jobs.values().forEach(job -> read.putAll(Introspection.shufflesRead(job)));
    // If the event of a stage's job has yet to come, the stage may read any of the moved outputs.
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
          Feature.UNCHARGED_RETRIES,
          () -> Removals.remove(spark, executorId, Incident.EXIT_CODE, Summary.of(drain.incident)));
    }
  }

  private @Nullable UnderWay forget(String executorId, Outcome ifStillUploading) {
    end(new DrainOrder.End(executorId, ifStillUploading));
    return underWay.remove(executorId);
  }

  public Set<String> executors() {
    return underWay.keySet();
  }

  /** The executor's own time-out began before this one, so it has had its chance to report. */
  public void tick() {
    new HashMap<>(underWay)
        .forEach(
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

  public MissingCheckpoint.Answer answer(MissingCheckpoint missing) {
    return checkpoints.answer(missing);
  }

  public void jobStarted(SparkListenerJobStart event) {
    jobs.put(event.jobId(), event);
  }

  public void jobEnded(int job) {
    jobs.remove(job);
  }

  public void executorRemoved(String executorId) {
    forget(executorId, Outcome.EXECUTOR_LOST);
  }

  public void close() {
    new ArrayList<>(underWay.keySet()).forEach(id -> forget(id, Outcome.EXECUTOR_LOST));
  }
}
