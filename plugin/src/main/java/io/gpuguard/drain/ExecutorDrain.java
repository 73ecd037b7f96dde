package io.gpuguard.drain;

import static java.util.stream.Collectors.toList;

import io.gpuguard.config.Settings;
import io.gpuguard.protocol.Acknowledgement;
import io.gpuguard.protocol.DrainOrder;
import io.gpuguard.protocol.DriverLink;
import io.gpuguard.record.Drain;
import io.gpuguard.record.Drain.Outcome;
import io.gpuguard.spark.BlockMigration;
import io.gpuguard.spark.BlockMigration.CachedBlock;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.Introspection;
import io.gpuguard.support.Background;
import io.gpuguard.support.Threads;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.function.BooleanSupplier;
import org.apache.spark.storage.BlockManagerId;
import org.jspecify.annotations.Nullable;

/** The executor's side of a drain. The driver says which map outputs to upload to its peers. */
public final class ExecutorDrain {
  /** The end of the time-out is kept for telling the driver. */
  private static final long REPORT_MILLIS = 250;

  private static final long STOP_MILLIS = 100;

  private static final long POLL_MILLIS = 50;

  /** How long tasks may take to report their success where a failing call may have returned. */
  private static final long WITHOUT_LOG_MILLIS = 1000;

  /** What a drain needs to know of its executor's tasks. */
  public interface Tasks {
    /** Stops each task that is at work and is not allowed to finish. */
    void stopAll(Features features);

    /** The ids of the tasks that are still at work though they are not allowed to finish. */
    List<Long> notStopped();

    /** Returns those of these tasks that are still allowed to finish, or have ended. */
    List<Long> finishing(List<Long> ids);

    boolean anyFinishing();
  }

  public final CountDownLatch begun = new CountDownLatch(1);
  private final long timeout;
  private final Features features;
  private final String executorId;
  private final DriverLink driver;
  private final Tasks tasks;
  private final boolean halts;
  private final boolean verifiesResults;
  private final BooleanSupplier heldEveryFailingCall;
  private final Thread starter = Thread.currentThread();
  private volatile @Nullable Boolean movesMapOutputs;
  private volatile List<CachedBlock> cached = Collections.emptyList();

  /** Call from the thread that starts the plugins. */
  public ExecutorDrain(
      Settings settings,
      Features features,
      String executorId,
      DriverLink driver,
      Tasks tasks,
      boolean verifiesResults,
      BooleanSupplier heldEveryFailingCall) {
    timeout = settings.drainTimeout;
    this.features = features;
    this.executorId = executorId;
    this.driver = driver;
    this.tasks = tasks;
    halts = settings.halts;
    this.verifiesResults = verifiesResults;
    this.heldEveryFailingCall = heldEveryFailingCall;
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
    if (movesMapOutputs == null && !Introspection.isMakingTheExecutor(starter)) {
      movesMapOutputs =
          Boolean.TRUE.equals(
              features.get(Feature.MAP_OUTPUTS, () -> BlockMigration.prepareForMapOutputs()));
    }
    return movesMapOutputs != null;
  }

  /**
   * If a failing CUDA call may have returned, each further moment lets a task send more wrong rows.
   */
  public void stopTasksThatMayHaveWrongData() {
    if (!heldEveryFailingCall.getAsBoolean()) {
      tasks.stopAll(features);
    }
  }

  /** Call after {@link #offer}. */
  public List<String> blockNames() {
    return cached.stream().map(block -> block.name).collect(toList());
  }

  /**
   * Returns what this executor could upload, for its incident. Null if the drain is off. May block.
   */
  public @Nullable Drain offer() {
    if (halts && getReady()) {
      features.run(Feature.DRAIN, () -> cached = BlockMigration.cachedBlocks());
    }
    if (timeout == 0) {
      return null;
    } else if (!verifiesResults) {
      // A finished task may have left wrong data, and it is safer to compute that again than to
      // upload it.
      return Drain.of(Outcome.UNVERIFIED);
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

    // A task that went on beside its own retry could overwrite the right data.
    tasks.stopAll(features);
    long patience = Threads.now() + STOP_MILLIS;
    while (!tasks.notStopped().isEmpty() && Threads.now() < patience) {
      Threads.pause(1);
    }
    Future<@Nullable Boolean> rerun = tell(order, true);
    long deadline = verdictTime + timeout;
    long lastCall = deadline - Math.min(REPORT_MILLIS, timeout / 5);
    DrainOrder.End end = uploads(order).run(executorId, lastCall);
    Future<@Nullable Acknowledgement> ended =
        Background.start(
            () -> {
              rerun.get();
              return driver.ask(end);
            });
    boolean stays = answerTo(ended, deadline) != null;
    while (stays) {
      boolean mayBeSendingWrongRows =
          !heldEveryFailingCall.getAsBoolean()
              && (!tasks.notStopped().isEmpty()
                  || (Threads.now() > verdictTime + WITHOUT_LOG_MILLIS && tasks.anyFinishing()));
      stays =
          Boolean.TRUE.equals(
              answerTo(tell(order, Threads.now() < lastCall && !mayBeSendingWrongRows), deadline));
      Threads.pause(stays ? POLL_MILLIS : 0);
    }
  }

  private Uploads uploads(DrainOrder order) {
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

  private Future<@Nullable Boolean> tell(DrainOrder order, boolean canStay) {
    // In this order, so that a task that meets the fault between the two is still in one list.
    List<Long> finishing = tasks.finishing(order.mayFinish);
    DrainOrder.Progress progress =
        new DrainOrder.Progress(executorId, tasks.notStopped(), finishing, canStay);
    return Background.start(() -> driver.ask(progress));
  }

  private static <T> @Nullable T answerTo(Future<@Nullable T> question, long deadline) {
    return Background.resultBy(question, Math.min(deadline, Threads.now() + 12 * REPORT_MILLIS));
  }
}
