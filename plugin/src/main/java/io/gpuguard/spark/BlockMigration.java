package io.gpuguard.spark;

import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.function.Supplier;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.shuffle.ShuffleBlockInfo;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.BlockInfo;
import org.apache.spark.storage.BlockManager;
import org.apache.spark.storage.BlockManagerId;
import org.apache.spark.storage.BlockManagerMaster;
import org.apache.spark.storage.StorageLevel;
import org.jspecify.annotations.Nullable;
import scala.Option;
import scala.Tuple2;
import scala.collection.Iterator;
import scala.reflect.ClassTag;

/**
 * An executor's side of Spark's block migration, a block at a time. Spark's own loop would hand on
 * every file on the disk, those of held tasks too.
 */
public final class BlockMigration {
  private final BlockManager blocks = SparkEnv.get().blockManager();

  /** A map task's output, or a cached block. */
  public final class Parcel {
    public final boolean isCached;
    private final Callable<List<Tuple2<BlockId, ManagedBuffer>>> reader;
    private final StorageLevel level;
    private final @Nullable ClassTag<?> type;

    private Parcel(
        Callable<List<Tuple2<BlockId, ManagedBuffer>>> reader,
        StorageLevel level,
        @Nullable ClassTag<?> type) {
      this.reader = reader;
      this.level = level;
      this.type = type;
      isCached = type != null;
    }

    /** Returns the bytes sent, which are none if it can't be read. Throws if the peer fails. */
    public long sendTo(BlockManagerId peer) throws ReflectiveOperationException {
      List<Tuple2<BlockId, ManagedBuffer>> parts;
      try {
        parts = reader.call();
      } catch (Exception goneOrUnserialisable) {
        return 0;
      }
      long bytes = 0;
      for (Tuple2<BlockId, ManagedBuffer> part : parts) {
        bytes += part._2().size();
        Reflect.call(
            blocks.blockTransferService(),
            "uploadBlockSync",
            peer.host(),
            peer.port(),
            peer.executorId(),
            part._1(),
            part._2(),
            level,
            type);
      }
      return bytes;
    }
  }

  /** Has each task's metrics list the blocks that it stores. */
  public static void trackWhatTasksStore() {
    SparkEnv.get().conf().set("spark.taskMetrics.trackUpdatedBlockStatuses", "true");
  }

  /** Spark 4 makes its shuffle manager last. An upload before that breaks the executor for good. */
  public static boolean canReceive() {
    return SparkEnv.get().shuffleManager() != null;
  }

  public boolean hasShuffleService() {
    return blocks.externalShuffleServiceEnabled();
  }

  public boolean isSupported() {
    try {
      return blocks.migratableResolver() != null;
    } catch (ClassCastException anotherKindOfResolver) {
      return false;
    }
  }

  /** The other executors, less those that are parked or draining. */
  public List<BlockManagerId> peers() throws ReflectiveOperationException {
    return Reflect.list(
        BlockManagerMaster.class
            .getMethod("getPeers", BlockManagerId.class)
            .invoke(blocks.master(), blocks.blockManagerId()));
  }

  /**
   * From now on the driver hears of no block here. Else the next heartbeat, or a task that is still
   * running, would offer garbage to its own retry. Peers' uploads fail too, and go elsewhere.
   */
  public void stopReporting() {
    blocks.master().driverEndpoint_$eq(null);
  }

  public Parcel mapOutput(int shuffle, long map) {
    return new Parcel(
        () ->
            Reflect.list(
                blocks.migratableResolver().getMigrationBlocks(new ShuffleBlockInfo(shuffle, map))),
        StorageLevel.DISK_ONLY(),
        null);
  }

  /** Those that no held task stored, and that can be read without running a job's code. */
  public List<Parcel> safeCachedBlocks(Supplier<Collection<TaskContext>> held)
      throws ReflectiveOperationException {
    // Locked first and for good: a task lists a block before it lets go, and none can replace it.
    List<Tuple2<BlockId, BlockInfo>> locked = new ArrayList<>();
    for (Iterator<Tuple2<BlockId, BlockInfo>> all = blocks.blockInfoManager().entries();
        all.hasNext(); ) {
      BlockId id = all.next()._1();
      Option<BlockInfo> info =
          id.isRDD() ? blocks.blockInfoManager().lockForReading(id, false) : Option.empty();
      if (info.isDefined() && isPlainData(id, info.get())) {
        locked.add(new Tuple2<>(id, info.get()));
      }
    }
    for (TaskContext task : held.get()) {
      for (Tuple2<BlockId, ?> stored :
          Reflect.<Tuple2<BlockId, ?>>list(task.taskMetrics(), "updatedBlockStatuses")) {
        locked.removeIf(block -> block._1().equals(stored._1()));
      }
    }
    List<Parcel> parcels = new ArrayList<>();
    locked.forEach(block -> parcels.add(cached(block._1(), block._2())));
    return parcels;
  }

  /** Any other object in memory may stand for data on the GPU. Spark SQL's batches hold bytes. */
  private boolean isPlainData(BlockId id, BlockInfo info) {
    return !info.level().deserialized()
        || !blocks.memoryStore().contains(id)
        || info.classTag()
            .runtimeClass()
            .getName()
            .equals("org.apache.spark.sql.columnar.CachedBatch");
  }

  private Parcel cached(BlockId id, BlockInfo info) {
    StorageLevel level = info.level();
    return new Parcel(
        () -> Collections.singletonList(new Tuple2<>(id, blocks.getLocalBlockData(id))),
        StorageLevel.apply(
            level.useDisk(), level.useMemory(), level.useOffHeap(), level.deserialized(), 1),
        info.classTag());
  }
}
