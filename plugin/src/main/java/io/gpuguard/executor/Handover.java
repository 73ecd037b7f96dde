package io.gpuguard.executor;

import io.gpuguard.config.Settings;
import io.gpuguard.executor.evidence.RunningTasks;
import io.gpuguard.incident.Drain;
import io.gpuguard.incident.Drain.Outcome;
import io.gpuguard.spark.BlockMigration;
import io.gpuguard.spark.BlockMigration.Parcel;
import io.gpuguard.support.Background;
import io.gpuguard.support.Optionally;
import io.gpuguard.support.Threads;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.function.BooleanSupplier;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.storage.BlockManagerId;
import org.jspecify.annotations.Nullable;

/** The executor's side of a drain. The driver says which map outputs to hand on. */
final class Handover {
  /** The end of the time-out is kept for telling the driver. */
  private static final long REPORT_MILLIS = 250;

  private static final long STOP_MILLIS = 100;

  final CountDownLatch begun = new CountDownLatch(1);
  private final long timeout;
  private final PluginContext driver;
  private final RunningTasks tasks;
  private final BooleanSupplier allResultsVerified;
  private volatile List<BlockManagerId> peers = Collections.emptyList();
  private volatile List<Parcel> cached = Collections.emptyList();

  Handover(
      Settings settings,
      PluginContext driver,
      RunningTasks tasks,
      BooleanSupplier allResultsVerified) {
    timeout = settings.drainTimeout;
    this.driver = driver;
    this.tasks = tasks;
    this.allResultsVerified = allResultsVerified;
    if (timeout > 0) {
      BlockMigration.trackWhatTasksStore();
    }
  }

  /** Begins to find out whether a drain is possible. */
  Future<@Nullable Outcome> prepare() {
    return timeout == 0
        ? CompletableFuture.completedFuture(null)
        : Background.start(this::lookAround);
  }

  private Outcome lookAround() throws ReflectiveOperationException {
    BlockMigration blocks = new BlockMigration();
    if (blocks.hasShuffleService()) {
      return Outcome.SHUFFLE_SERVICE;
    } else if (!blocks.isSupported()) {
      return Outcome.CANNOT_MIGRATE;
    } else if (!allResultsVerified.getAsBoolean()) {
      return Outcome.UNVERIFIED;
    }
    peers = blocks.peers();
    if (peers.isEmpty()) {
      return Outcome.NO_PEER;
    }
    cached = blocks.safeCachedBlocks(tasks::contexts);
    return Outcome.UNDER_WAY;
  }

  /** For the incident, once its evidence is in: this makes running tasks fail in new ways. */
  @Nullable Drain offer(Future<@Nullable Outcome> prepared, long deadline) {
    if (timeout == 0) {
      return null;
    }
    Outcome outcome = Background.resultBy(prepared, deadline);
    if (outcome != Outcome.UNDER_WAY) {
      return Drain.of(outcome == null ? Outcome.CANNOT_MIGRATE : outcome);
    } else if (!new Optionally("can't drain on this Spark")
        .run(new BlockMigration()::stopReporting)) {
      return Drain.of(Outcome.CANNOT_MIGRATE);
    }
    Drain drain = Drain.of(outcome);
    drain.cachedBlocks = cached.size();
    // One that went on beside its own retry could overwrite the right data with garbage.
    drain.tasksNotStopped = tasks.stopAll(Threads.now() + STOP_MILLIS);
    return drain;
  }

  /** Returns when all is handed on and the driver knows, or at the time-out. */
  void run(Drain.Order order, long verdictTime) {
    begun.countDown();
    long[] outputs = order.mapOutputs;
    peers.removeIf(peer -> !order.peers.contains(peer.executorId()));
    BlockMigration blocks = new BlockMigration();
    List<Parcel> parcels = new ArrayList<>();
    for (int i = 0; i < outputs.length; i += 2) {
      parcels.add(blocks.mapOutput((int) outputs[i], outputs[i + 1]));
    }
    parcels.addAll(cached);
    long deadline = verdictTime + timeout;
    Drain.Report report =
        new Uploads(parcels, peers)
            .run(driver.executorID(), deadline - Math.min(REPORT_MILLIS, timeout / 5));
    Background.resultBy(
        Background.start(() -> driver.ask(report)),
        Math.min(deadline, Threads.now() + 4 * REPORT_MILLIS));
  }
}
