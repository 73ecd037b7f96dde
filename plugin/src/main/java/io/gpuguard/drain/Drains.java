package io.gpuguard.drain;

import static java.util.stream.Collectors.toList;

import io.gpuguard.drain.DrainPhase.Event;
import io.gpuguard.protocol.DrainOrder;
import io.gpuguard.protocol.DrainOrder.Arrival;
import io.gpuguard.protocol.IncidentReport;
import io.gpuguard.protocol.MissingCheckpoint;
import io.gpuguard.protocol.MovedOutputs;
import io.gpuguard.record.Drain;
import io.gpuguard.record.Drain.Outcome;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Summary;
import io.gpuguard.spark.ExecutorControl;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.MapOutputs;
import io.gpuguard.spark.MapOutputs.MapOutput;
import io.gpuguard.spark.TaskAttempt;
import io.gpuguard.support.Latest;
import io.gpuguard.support.Threads;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.BiConsumer;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.spark.SparkContext;
import org.apache.spark.storage.BlockManagerId;
import org.jspecify.annotations.Nullable;

/**
 * The driver's side of a drain, in which a halted executor uploads its shuffle files and cached
 * blocks to its peers. The executor's removal is put off until the uploads are over, and the tasks
 * that may finish on it have finished.
 */
public final class Drains {
  private static final Pattern SHUFFLE_BLOCK = Pattern.compile("shuffle_(\\d+)_(\\d+)_[\\d_]+");

  private static final class UnderWay {
    final DrainOrder order = new DrainOrder();
    final long since = Threads.now();
    final List<MapOutput> outputs = new ArrayList<>();

    final List<TaskAttempt> mayFinish = new ArrayList<>();
    final Incident incident;

    /** What is known so far of how the drain ends. */
    Drain result = Drain.of(Outcome.UNKNOWN);

    DrainPhase phase = DrainPhase.AWAITING_TASKS;

    UnderWay(Incident incident) {
      this.incident = incident;
    }
  }

  private final Checkpoints checkpoints;
  private final ExecutorControl executors;
  private final long timeout;
  private final SparkContext spark;
  private final Features features;
  private final BiConsumer<Incident, Drain> record;
  private final Map<String, UnderWay> underWay = new HashMap<>();

  /** By shuffle and map task, until Spark cleans the shuffle up: an upload may come very late. */
  private final Map<Integer, Map<Long, MapOutput>> ordered = new HashMap<>();

  private final Map<String, String[]> localDirs = Latest.map(1000);

  public Drains(
      long timeout, SparkContext spark, Features features, BiConsumer<Incident, Drain> record) {
    this.timeout = timeout;
    this.spark = spark;
    this.features = features;
    this.record = record;
    executors = new ExecutorControl(spark, features);
    checkpoints = new Checkpoints(spark, features);
  }

  /**
   * Decides what the executor is to upload, and which tasks may finish. The incident has not been
   * recorded yet.
   */
  public void plan(Incident incident, IncidentReport report, List<BlockManagerId> receivers) {
    UnderWay drain = new UnderWay(incident);
    drain.order.checkpointBlocks.addAll(checkpoints.moving(incident, report.blocks));
    Drain offer = incident.drain;
    if (offer != null) {
      drain.result = planUploads(drain, offer, receivers);
      features.run(
          Feature.DRAIN,
          () -> drain.mayFinish.addAll(TaskAttempt.runningOn(spark, incident.executorId)));
      // Finishing exists so that no row is sent twice, and only a job's last stage is taken to send
      // any.
      drain.mayFinish.removeIf(
          task -> task.finalFor == null || !report.notStopped.contains(task.id));
      drain.mayFinish.forEach(task -> drain.order.mayFinish.add(task.id));
    }
    if (drain.phase != DrainPhase.UPLOADING) {
      drain.result.checkpointBlocksLost = checkpoints.moved(incident, Collections.emptyList());
    }
    incident.drain = offer == null ? null : drain.result.copy();
    if (drain.phase == DrainPhase.UPLOADING || !drain.mayFinish.isEmpty()) {
      underWay.put(incident.executorId, drain);
    }
  }

  private Drain planUploads(UnderWay drain, Drain offer, List<BlockManagerId> receivers) {
    String executorId = drain.incident.executorId;
    boolean offersOutputs = offer.outcome == Outcome.UNDER_WAY;
    List<MapOutput> outputs =
        features.get(
            Feature.DRAIN,
            () -> offersOutputs ? MapOutputs.on(spark, executorId) : new ArrayList<>());
    if (outputs == null) {
      return Drain.of(Outcome.CANNOT_MIGRATE);
    } else if (offer.outcome == Outcome.UNVERIFIED
        || offer.outcome == Outcome.CANNOT_STOP_TASKS
        || (outputs.isEmpty()
            && offer.cachedBlocks == 0
            && drain.order.checkpointBlocks.isEmpty())) {
      return offersOutputs ? Drain.of(Outcome.NOTHING_TO_HAND_ON) : offer;
    }
    drain.order.peers.addAll(receivers);
    drain.order.peers.removeIf(peer -> peer.executorId().equals(executorId));
    if (drain.order.peers.isEmpty()) {
      return Drain.of(Outcome.NO_PEER);
    }
    offer.outcome = Outcome.UNDER_WAY;
    offer.mapOutputs = outputs.size();
    drain.outputs.addAll(outputs);
    drain.phase = DrainPhase.UPLOADING;
    return offer;
  }

  /** Returns null if the executor is to be removed now. */
  public @Nullable DrainOrder begin(String executorId, String reason) {
    UnderWay drain = underWay.get(executorId);
    if (drain == null) {
      return null;
    }
    DrainOrder order = drain.order;
    for (MapOutput output : drain.outputs) {
      ordered.computeIfAbsent(output.shuffle, id -> new HashMap<>()).put(output.map, output);
      order.mapOutputs.computeIfAbsent(output.shuffle, id -> new ArrayList<>()).add(output.map);
    }
    if (executors.decommission(Feature.DRAIN, executorId, reason)) {
      return order;
    }
    finish(drain, Outcome.CANNOT_MIGRATE);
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
    executors.runAgain(id, task -> !progress.notStopped.contains(task), Summary.of(drain.incident));
    boolean awaitsATask =
        drain.mayFinish.stream()
            .anyMatch(task -> task.isRunning() && progress.notStopped.contains(task.id));
    DrainPhase next =
        !progress.canStay
            ? drain.phase.after(Event.OUT_OF_TIME)
            : awaitsATask ? drain.phase : drain.phase.after(Event.NO_TASK_IS_AWAITED);
    if (next == DrainPhase.OVER) {
      remove(drain, awaitsATask);
    }
    return next != DrainPhase.OVER;
  }

  public MovedOutputs.Answer answer(MovedOutputs question) {
    MovedOutputs.Answer answer = new MovedOutputs.Answer();
    answer.localDirs = localDirs.get(question.executorId);
    for (String block : question.blocks) {
      Matcher name = SHUFFLE_BLOCK.matcher(block);
      MapOutput output =
          name.matches()
              ? orderedOutput(Integer.parseInt(name.group(1)), Long.parseLong(name.group(2)))
              : null;
      if (output != null && !output.isOn(question.executorId)) {
        answer.peers.put(block, output.address());
      }
    }
    return answer;
  }

  private @Nullable MapOutput orderedOutput(int shuffle, long map) {
    return ordered.getOrDefault(shuffle, Collections.emptyMap()).get(map);
  }

  public Arrival.Sender onMapOutputArrived(Arrival arrival) {
    MapOutput output = orderedOutput(arrival.shuffle, arrival.map);
    if (output == null) {
      return Arrival.Sender.SPARKS_DECOMMISSIONING;
    }
    output.moveTo(arrival.peer);
    return Arrival.Sender.A_DRAIN;
  }

  /** Records how the uploads ended, unless that has been done. */
  public void end(DrainOrder.End end) {
    UnderWay drain = underWay.get(end.executorId);
    if (drain == null || drain.phase != DrainPhase.UPLOADING) {
      return;
    }
    drain.phase = drain.phase.after(Event.UPLOADS_ENDED);
    if (end.localDirs != null) {
      localDirs.put(end.executorId, end.localDirs);
    }
    List<MapOutput> moved = new ArrayList<>(drain.outputs);
    moved.removeIf(output -> output.isOn(end.executorId));
    features.run(Feature.MAP_OUTPUTS, () -> MapOutputs.adopt(spark, end.executorId, moved));
    Drain result = drain.result;
    result.outcome = end.outcome;
    result.mapOutputsSaved = moved.size();
    result.cachedBlocks = Math.max(result.cachedBlocks, end.blocks);
    result.cachedBlocksSaved = end.blocksSaved.size();
    result.checkpointBlocksLost = checkpoints.moved(drain.incident, end.blocksSaved);
    result.bytes = end.bytes;
    result.millis = Threads.now() - drain.since;
  }

  private void remove(UnderWay drain, boolean cutsTasksOff) {
    drain.result.tasksTimedOut = cutsTasksOff ? true : null;
    Incident incident = finish(drain, Outcome.TIMED_OUT);
    executors.remove(incident.executorId, Incident.EXIT_CODE, Summary.of(incident));
  }

  /** Records how long the executor stayed and for what, and returns the incident with that. */
  private Incident finish(UnderWay drain, Outcome ifStillUploading) {
    end(new DrainOrder.End(drain.incident.executorId, ifStillUploading));
    underWay.remove(drain.incident.executorId);
    Drain result = drain.result;
    result.stayedMillis = Threads.now() - drain.since;
    result.tasksAwaited = drain.mayFinish.size();
    result.tasksFinished = (int) drain.mayFinish.stream().filter(TaskAttempt::hasSucceeded).count();
    result.jobsOfStoppedTasks =
        drain.mayFinish.stream()
            .filter(task -> !task.hasSucceeded())
            .map(task -> task.finalFor)
            .distinct()
            .sorted()
            .collect(toList());
    Incident incident = drain.incident.drained(result);
    record.accept(incident, result);
    return incident;
  }

  public Set<String> executors() {
    return underWay.keySet();
  }

  /** The executor's own time-out began before this one, so it has had its chance to report. */
  public void tick() {
    for (UnderWay drain : new ArrayList<>(underWay.values())) {
      if (Threads.now() - drain.since > timeout) {
        remove(drain, drain.mayFinish.stream().anyMatch(TaskAttempt::isRunning));
      }
    }
    checkpoints.forgetWhatIsGone();
    features.run(
        Feature.DRAIN,
        () -> ordered.keySet().removeIf(shuffle -> !MapOutputs.hasShuffle(spark, shuffle)));
  }

  public MissingCheckpoint.Answer answer(MissingCheckpoint missing) {
    return checkpoints.answer(missing);
  }

  public void executorRemoved(String executorId) {
    UnderWay drain = underWay.get(executorId);
    if (drain != null) {
      finish(drain, Outcome.EXECUTOR_LOST);
    }
  }

  public void close() {
    new ArrayList<>(underWay.keySet()).forEach(this::executorRemoved);
  }
}
