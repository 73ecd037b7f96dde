package io.gpuguard.drain;

import io.gpuguard.protocol.DrainOrder;
import io.gpuguard.record.Drain.Outcome;
import io.gpuguard.spark.BlockMigration.BlockUpload;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Threads;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.IntConsumer;
import org.apache.spark.storage.BlockManagerId;
import org.jspecify.annotations.Nullable;

/**
 * Spreads uploads over the peers. Each thread keeps to one peer, so a slow peer delays only its own
 * uploads.
 */
final class Uploads {
  private static final int LANES = 4;

  private final Queue<IntConsumer> waiting = new ConcurrentLinkedQueue<>();

  private final List<BlockManagerId> peers;
  private final Queue<String> blocksSaved = new ConcurrentLinkedQueue<>();
  private int blocks;
  private final AtomicLong bytes = new AtomicLong();
  private final BestEffort sending = new BestEffort("could not hand a block on to a peer");
  private volatile boolean refused;

  Uploads(List<BlockManagerId> peers) {
    this.peers = new ArrayList<>(peers);
    Collections.shuffle(this.peers);
  }

  /**
   * @param block the name of a cached block, and null for a map output
   */
  void add(BlockUpload upload, @Nullable String block) {
    blocks += block == null ? 0 : 1;

    waiting.add(
        lane -> {
          long sent = send(upload, lane);
          bytes.addAndGet(sent);
          if (block != null && sent > 0) {
            blocksSaved.add(block);
          }
        });
  }

  DrainOrder.End run(String executorId, long deadline) {
    CountDownLatch busy = new CountDownLatch(LANES);
    for (int i = 0; i < LANES; i++) {
      int lane = i;
      Threads.start(
          "drain",
          () -> {
            for (IntConsumer next = waiting.poll(); next != null; next = waiting.poll()) {
              next.accept(lane);
            }
            busy.countDown();
          });
    }
    Outcome outcome =
        !Threads.await(busy, deadline)
            ? Outcome.TIMED_OUT
            : refused ? Outcome.REFUSED : Outcome.COMPLETE;
    DrainOrder.End end = new DrainOrder.End(executorId, outcome);
    end.blocks = blocks;
    end.blocksSaved.addAll(blocksSaved);
    end.bytes = bytes.get();
    return end;
  }

  private long send(BlockUpload upload, int lane) {
    for (BlockManagerId peer = peerOf(lane); peer != null; peer = peerOf(lane)) {
      BlockManagerId to = peer;
      Long sent = sending.get(() -> upload.sendTo(to));
      if (sent != null) {
        return sent;
      }
      drop(peer);
    }
    refused = true;
    return 0;
  }

  private synchronized @Nullable BlockManagerId peerOf(int lane) {
    return peers.isEmpty() ? null : peers.get(lane % peers.size());
  }

  private synchronized void drop(BlockManagerId peer) {
    peers.remove(peer);
  }
}
