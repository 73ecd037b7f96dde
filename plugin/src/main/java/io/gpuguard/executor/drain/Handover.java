package io.gpuguard.executor.drain;

import io.gpuguard.config.Settings;
import io.gpuguard.executor.evidence.RunningTasks;
import io.gpuguard.incident.Drain;
import io.gpuguard.incident.Drain.Outcome;
import io.gpuguard.protocol.DrainOrder;
import io.gpuguard.protocol.DriverLink;
import io.gpuguard.protocol.Heard;
import io.gpuguard.spark.BlockMigration;
import io.gpuguard.spark.BlockMigration.Parcel;
import io.gpuguard.spark.Clues;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.support.Background;
import io.gpuguard.support.Threads;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.function.BooleanSupplier;
import org.apache.spark.storage.BlockManagerId;
import org.jspecify.annotations.Nullable;
import scala.Tuple2;

/** The executor's side of a drain. The driver says which map outputs to hand on. */
public final class Handover {
  /** The end of the time-out is kept for telling the driver. */
  private static final long REPORT_MILLIS = 250;

  private static final long STOP_MILLIS = 100;

  public final CountDownLatch begun = new CountDownLatch(1);
  private final long timeout;
  private final Features features;
  private final String executorId;
  private final DriverLink driver;
  private final RunningTasks tasks;
  private final BooleanSupplier allResultsVerified;
  private final Thread starter = Thread.currentThread();
  private volatile @Nullable Boolean movesMapOutputs;
  private volatile List<Tuple2<Integer, Parcel>> cached = Collections.emptyList();

  /** Call from the thread that starts the plugins. */
  public Handover(
      Settings settings,
      Features features,
      String executorId,
      DriverLink driver,
      RunningTasks tasks,
      BooleanSupplier allResultsVerified) {
    timeout = settings.drainTimeout;
    this.features = features;
    this.executorId = executorId;
    this.driver = driver;
    this.tasks = tasks;
    this.allResultsVerified = allResultsVerified;
  }

  /** Null until this executor can take a peer's blocks. An earlier upload would break it. */
  public @Nullable BlockManagerId readyAddress() {
    return timeout > 0 && getReady()
        ? features.get(Feature.DRAIN, () -> BlockMigration.address())
        : null;
  }

  private synchronized boolean getReady() {
    if (movesMapOutputs == null && !Clues.isMakingTheExecutor(starter)) {
      movesMapOutputs =
          Boolean.TRUE.equals(
              features.get(Feature.DRAIN, () -> BlockMigration.prepareForMapOutputs()));
    }
    return movesMapOutputs != null;
  }

  /** What this executor could hand on, for its incident. Null if nothing drains. May block. */
  public @Nullable Drain offer() {
    if (timeout == 0) {
      return null;
    } else if (!allResultsVerified.getAsBoolean()) {
      return Drain.of(Outcome.UNVERIFIED);
    }
    Drain offer =
        getReady()
            ? features.get(Feature.DRAIN, this::lookAround)
            : Drain.of(Outcome.NOTHING_TO_HAND_ON);
    return offer != null ? offer : Drain.of(Outcome.CANNOT_MIGRATE);
  }

  /** The outcome so far is that of the map outputs. Cached blocks go whatever it is. */
  private Drain lookAround() {
    Drain offer =
        Drain.of(
            BlockMigration.hasShuffleService()
                ? Outcome.SHUFFLE_SERVICE
                : Boolean.TRUE.equals(movesMapOutputs)
                    ? Outcome.UNDER_WAY
                    : Outcome.CANNOT_MIGRATE);
    cached = BlockMigration.cachedBlocks();
    offer.cachedBlocks = cached.size();
    return offer;
  }

  /** Returns when all is handed on and the driver knows, or at the time-out. */
  public void run(DrainOrder order, long verdictTime) {
    begun.countDown();
    // One that went on beside its own retry could write over the right data.
    List<Long> notStopped = tasks.stopAll(BlockMigration::markKilled, Threads.now() + STOP_MILLIS);
    Future<@Nullable Heard> rerun =
        Background.start(() -> driver.ask(new DrainOrder.TasksStopped(executorId, notStopped)));
    Uploads uploads = new Uploads(order.peers, tasks.slots());
    order.mapOutputs.forEach(
        (shuffle, maps) ->
            maps.forEach(
                map ->
                    uploads.add(
                        BlockMigration.mapOutput(shuffle, map),
                        false,
                        order.shuffleMillis.get(shuffle))));
    cached.forEach(block -> uploads.add(block._2(), true, order.rddMillis.get(block._1())));
    long deadline = verdictTime + timeout;
    DrainOrder.End end = uploads.run(executorId, deadline - Math.min(REPORT_MILLIS, timeout / 5));
    Background.resultBy(
        Background.start(
            () -> {
              rerun.get();
              return driver.ask(end);
            }),
        Math.min(deadline, Threads.now() + 4 * REPORT_MILLIS));
  }
}
