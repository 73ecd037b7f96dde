package io.gpuguard.executor;

import io.gpuguard.incident.Drain;
import io.gpuguard.incident.Drain.Outcome;
import io.gpuguard.spark.BlockMigration.Parcel;
import io.gpuguard.support.Optionally;
import io.gpuguard.support.Threads;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.spark.storage.BlockManagerId;
import org.jspecify.annotations.Nullable;

/** Spreads parcels over peers. Each lane keeps to one peer, so a slow one holds up only its own. */
final class Uploads {
  private static final int LANES = 4;

  private final Queue<Parcel> waiting;
  private final List<BlockManagerId> peers;
  private final AtomicInteger cachedBlocks = new AtomicInteger();
  private final AtomicLong bytes = new AtomicLong();
  private final Optionally sending = new Optionally("could not hand a block on to a peer");
  private volatile boolean refused;

  Uploads(List<Parcel> parcels, List<BlockManagerId> peers) {
    waiting = new ConcurrentLinkedQueue<>(parcels);
    this.peers = new ArrayList<>(peers);
    Collections.shuffle(this.peers);
  }

  Drain.Report run(String executorId, long deadline) {
    CountDownLatch busy = new CountDownLatch(LANES);
    for (int i = 0; i < LANES; i++) {
      int lane = i;
      Threads.start(
          "drain",
          () -> {
            for (Parcel parcel = waiting.poll(); parcel != null; parcel = waiting.poll()) {
              send(parcel, lane);
            }
            busy.countDown();
          });
    }
    Outcome outcome =
        !Threads.await(busy, deadline)
            ? Outcome.TIMED_OUT
            : refused ? Outcome.REFUSED : Outcome.COMPLETE;
    return new Drain.Report(executorId, outcome, cachedBlocks.get(), bytes.get());
  }

  private void send(Parcel parcel, int lane) {
    for (BlockManagerId peer = peerOf(lane); peer != null; peer = peerOf(lane)) {
      BlockManagerId to = peer;
      Long sent = sending.get(() -> parcel.sendTo(to));
      if (sent != null) {
        bytes.addAndGet(sent);
        cachedBlocks.addAndGet(parcel.isCached && sent > 0 ? 1 : 0);
        return;
      }
      drop(peer);
    }
    refused = true;
  }

  private synchronized @Nullable BlockManagerId peerOf(int lane) {
    return peers.isEmpty() ? null : peers.get(lane % peers.size());
  }

  private synchronized void drop(BlockManagerId peer) {
    peers.remove(peer);
  }
}
