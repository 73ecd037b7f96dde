package io.gpuguard.drain;

import io.gpuguard.config.Settings;
import io.gpuguard.protocol.Acknowledgement;
import io.gpuguard.protocol.DrainOrder;
import io.gpuguard.protocol.DriverLink;
import io.gpuguard.protocol.IncidentReport;
import io.gpuguard.record.Drain;
import io.gpuguard.record.Drain.Outcome;
import io.gpuguard.record.Incident;
import io.gpuguard.spark.BlockMigration;
import io.gpuguard.spark.BlockMigration.CachedBlock;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.FollowingFetches;
import io.gpuguard.spark.SparkFrame;
import io.gpuguard.support.Background;
import io.gpuguard.support.Threads;
import io.gpuguard.support.TimeLimited;
import io.gpuguard.task.TaskStopper;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import org.apache.spark.storage.BlockManagerId;
import org.jspecify.annotations.Nullable;

/** The executor's side of a drain. The driver says which map outputs to upload to its peers. */
public final class ExecutorDrain {
  /** The end of the time-out is kept for telling the driver. */
  private static final long REPORT_MILLIS = 250;

  private static final long POLL_MILLIS = 20;

  public final CountDownLatch begun = new CountDownLatch(1);
  private final long timeout;
  private final long answerTime;
  private final Features features;
  private final String executorId;
  private final DriverLink driver;
  private final TaskStopper tasks;
  private final boolean verifiesResults;

  private final Thread starter = Thread.currentThread();
  private volatile @Nullable Boolean movesMapOutputs;
  private volatile List<CachedBlock> cached = Collections.emptyList();

  /** Call from the thread that starts the plugins. */
  public ExecutorDrain(
      Settings settings,
      Features features,
      String executorId,
      DriverLink driver,
      TaskStopper tasks,
      boolean hasAProbe) {
    timeout = settings.drainTimeout;
    answerTime = settings.answerTime;
    this.features = features;
    this.executorId = executorId;
    this.driver = driver;
    this.tasks = tasks;
    verifiesResults = settings.verifyResults && hasAProbe;
  }

  /**
   * Null until this executor can take a peer's blocks. An earlier upload would break its block
   * manager.
   */
  public @Nullable BlockManagerId readyAddress() {
    return timeout > 0 && getReady()
        ? features.get(Feature.DRAIN, () -> BlockMigration.address())
        : null;
  }

  private synchronized boolean getReady() {
    if (movesMapOutputs == null && !SparkFrame.MAKES_THE_EXECUTOR.isIn(starter.getStackTrace())) {
      movesMapOutputs =
          Boolean.TRUE.equals(
              features.get(Feature.MAP_OUTPUTS, () -> BlockMigration.prepareForMapOutputs()));
    }
    return movesMapOutputs != null;
  }

  /**
   * Has this executor's tasks find the map outputs that a peer's drain has moved since they were
   * launched.
   */
  public void followMovedOutputs() {
    if (timeout > 0) {
      TimeLimited asking = new TimeLimited(answerTime);
      features.install(
          Feature.MOVED_OUTPUTS,
          () -> FollowingFetches.install(question -> asking.get(() -> driver.ask(question))));
    }
  }

  /** Call after {@link #offer}. */
  public IncidentReport report(Incident incident) {
    IncidentReport report = new IncidentReport(incident);
    cached.forEach(block -> report.blocks.add(block.name));
    if (timeout > 0 && tasks.canBeStopped()) {
      report.notStopped.addAll(tasks.notStopped());
    }
    return report;
  }

  /**
   * Returns what this executor could upload, for its incident. Null if the drain is off. May block.
   */
  public @Nullable Drain offer() {
    if (getReady()) {
      features.run(Feature.DRAIN, () -> cached = BlockMigration.cachedBlocks());
    }
    if (timeout == 0) {
      return null;
    } else if (!verifiesResults) {
      // A finished task may have left wrong data, and it is safer to compute that again than to
      // upload it.
      return Drain.of(Outcome.UNVERIFIED);
    } else if (!tasks.canBeStopped()) {
      // A task that went on beside its own retry could overwrite the right data.
      return Drain.of(Outcome.CANNOT_STOP_TASKS);
    }
    Drain offer =
        getReady()
            ? features.get(Feature.DRAIN, this::lookAround)
            : Drain.of(Outcome.NOTHING_TO_HAND_ON);
    return offer != null ? offer : Drain.of(Outcome.CANNOT_MIGRATE);
  }

  /** The outcome describes the map outputs. Cached blocks are uploaded whatever it is. */
  private Drain lookAround() {
    Drain offer =
        Drain.of(
            BlockMigration.hasShuffleService()
                ? Outcome.SHUFFLE_SERVICE
                : Boolean.TRUE.equals(movesMapOutputs)
                    ? Outcome.UNDER_WAY
                    : Outcome.CANNOT_MIGRATE);
    offer.cachedBlocks = (int) cached.stream().filter(block -> block.isPlainData).count();
    return offer;
  }

  /** Returns when the driver has no more use for this executor, or at the time-out. */
  public void run(DrainOrder order, long verdictTime) {
    begun.countDown();

    tasks.allowToFinish(order.mayFinish);
    long deadline = verdictTime + timeout;
    long lastCall = deadline - Math.min(REPORT_MILLIS, timeout / 5);
    Future<@Nullable Acknowledgement> uploaded =
        Background.start(() -> driver.ask(upload(order, lastCall)));
    List<Long> told = null;
    for (boolean stays = true; stays; ) {
      boolean isLate = Threads.now() >= lastCall;
      if (isLate) {
        Background.resultBy(uploaded, deadline);
      }
      List<Long> notStopped = tasks.notStopped();
      // The driver is asked only when there is news, or when nothing but its answer is missing.
      if (isLate || !notStopped.equals(told) || (uploaded.isDone() && !tasks.anyAtWork())) {
        told = notStopped;
        DrainOrder.Progress progress = new DrainOrder.Progress(executorId, notStopped, !isLate);
        long patience = Math.min(deadline - Threads.now(), answerTime);
        stays = Boolean.TRUE.equals(Background.within(patience, () -> driver.ask(progress)));
      }
      Threads.pause(stays ? POLL_MILLIS : 0);
    }
  }

  private DrainOrder.End upload(DrainOrder order, long deadline) {
    DrainOrder.End end = queueUploads(order).run(executorId, deadline);
    end.localDirs = features.get(Feature.MOVED_OUTPUTS, () -> FollowingFetches.localDirs());
    return end;
  }

  /** The costliest to lose come first, in case time runs out. A checkpoint can't be recomputed. */
  private Uploads queueUploads(DrainOrder order) {
    Uploads uploads = new Uploads(order.peers);
    if (!order.peers.isEmpty()) {
      Set<String> checkpoints = new HashSet<>(order.checkpointBlocks);
      cached.stream()
          .filter(block -> checkpoints.contains(block.name))
          .forEach(block -> uploads.add(block::sendUntilItIsKept, block.name));
      order.mapOutputs.forEach(
          (shuffle, maps) ->
              maps.forEach(map -> uploads.add(BlockMigration.mapOutput(shuffle, map), null)));
      cached.stream()
          .filter(block -> block.isPlainData && !checkpoints.contains(block.name))
          .forEach(block -> uploads.add(block.upload, block.name));
    }
    return uploads;
  }
}
