package io.gpuguard.spark;

import io.gpuguard.support.Threads;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;
import org.apache.commons.lang3.reflect.MethodUtils;
import org.apache.spark.SparkEnv;
import org.apache.spark.network.BlockTransferService;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.shuffle.MigratableResolver;
import org.apache.spark.shuffle.ShuffleBlockInfo;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.BlockInfo;
import org.apache.spark.storage.BlockManager;
import org.apache.spark.storage.BlockManagerId;
import org.apache.spark.storage.StorageLevel;
import org.jspecify.annotations.Nullable;
import org.objenesis.ObjenesisHelper;
import scala.Option;
import scala.Tuple2;
import scala.reflect.ClassTag;
import scala.reflect.ClassTag$;

/**
 * An executor's side of Spark's block migration, a block at a time. Spark's own loop would upload
 * every file on the disk, those of held tasks too.
 */
public final class BlockMigration {
  private static final Method UPLOAD =
      Reflect.method(BlockTransferService.class, "uploadBlockSync");
  private static final Field RESOLVER = Reflect.declared(BlockManager.class, "migratableResolver");
  private static final Field SETTLED = Reflect.declared(BlockManager.class, "bitmap$0");

  private static final int MAX_UPLOADS = 50;
  private static final long UPLOAD_AGAIN_MILLIS = 100;

  /** A map task's output, or a cached block. */
  public interface BlockUpload {
    /** Returns the bytes sent, which are none if it can't be read. Throws if the peer fails. */
    long sendTo(BlockManagerId peer) throws ReflectiveOperationException;
  }

  /** A block of a cached RDD, or of a local checkpoint. */
  public static final class CachedBlock {
    public final String name;

    /** Whether the block can be read without running a job's code. */
    public final boolean isPlainData;

    public final BlockUpload upload;

    private CachedBlock(BlockId id, BlockInfo info) {
      name = id.name();

      isPlainData = isPlainData(id, info);
      upload = cached(id, info, isPlainData);
    }

    /** A peer drops an upload in silence while one of its tasks is trying to compute that block. */
    public long sendUntilItIsKept(BlockManagerId peer) throws ReflectiveOperationException {
      for (int attempt = 0; attempt < MAX_UPLOADS; attempt++) {
        long bytes = upload.sendTo(peer);
        if (bytes == 0 || blocks().master().contains(BlockId.apply(name))) {
          return bytes;
        }
        Threads.pause(UPLOAD_AGAIN_MILLIS);
      }
      return 0;
    }
  }

  private BlockMigration() {}

  private static BlockManager blocks() {
    return SparkEnv.get().blockManager();
  }

  public static BlockManagerId address() {
    return blocks().blockManagerId();
  }

  public static boolean hasShuffleService() {
    return blocks().externalShuffleServiceEnabled();
  }

  /**
   * Readies this executor to send and take map outputs, and returns whether it can. Call once the
   * plugins have started: Spark 4 and spark-rapids make their shuffle managers late.
   */
  public static boolean prepareForMapOutputs() throws ReflectiveOperationException {
    Object resolver;
    try {
      // By name, because Spark 4.3 has moved it to another type.
      resolver = MethodUtils.invokeMethod(SparkEnv.get().shuffleManager(), "shuffleBlockResolver");
      if (resolver instanceof MigratableResolver) {
        return true;
      }
      // From 26.04, spark-rapids keeps Spark's resolver behind one that can't migrate.
      resolver = MethodUtils.invokeMethod(resolver, true, "wrapped");
    } catch (NoSuchMethodException anotherKind) {
      return false;
    }
    return resolver instanceof MigratableResolver && settleOn(resolver);
  }

  /** Sets a lazy value. Which bit marks it as set differs by release, so a blank copy is asked. */
  @SuppressWarnings("ReferenceEquality")
  private static boolean settleOn(Object resolver) throws IllegalAccessException {
    BlockManager blank = ObjenesisHelper.newInstance(BlockManager.class);
    for (int bit = 1; bit < 1 << Byte.SIZE; bit <<= 1) {
      RESOLVER.set(blank, resolver);
      SETTLED.set(blank, flags(bit));
      try {
        blank.migratableResolver();
      } catch (RuntimeException anotherValuesBit) {
        continue;
      }
      if (RESOLVER.get(blank) == resolver) {
        synchronized (blocks()) {
          RESOLVER.set(blocks(), resolver);
          Object before = SETTLED.get(blocks());
          SETTLED.set(blocks(), flags(before instanceof Byte ? (Byte) before | bit : bit));
        }
        return true;
      }
    }
    return false;
  }

  /** Scala keeps a boolean where a class has only one lazy value. */
  private static Object flags(int bits) {
    return SETTLED.getType() == boolean.class ? (Object) true : (Object) (byte) bits;
  }

  public static BlockUpload mapOutput(int shuffle, long map) {
    return upload(
        () ->
            Reflect.list(
                blocks()
                    .migratableResolver()
                    .getMigrationBlocks(new ShuffleBlockInfo(shuffle, map))),
        StorageLevel.DISK_ONLY(),
        null);
  }

  /** A block that has not passed the context check is still locked by its task, and is left out. */
  public static List<CachedBlock> cachedBlocks() {
    List<CachedBlock> found = new ArrayList<>();
    for (scala.collection.Iterator<Tuple2<BlockId, BlockInfo>> all =
            blocks().blockInfoManager().entries();
        all.hasNext(); ) {
      BlockId id = all.next()._1();
      Option<BlockInfo> info =
          id.isRDD() ? blocks().blockInfoManager().lockForReading(id, false) : Option.empty();
      if (info.isDefined()) {
        found.add(new CachedBlock(id, info.get()));
      }
    }
    return found;
  }

  /** Any other object in memory may stand for data on the GPU. Spark SQL's batches hold bytes. */
  private static boolean isPlainData(BlockId id, BlockInfo info) {
    return !info.level().deserialized()
        || !blocks().memoryStore().contains(id)
        || info.classTag()
            .runtimeClass()
            .getName()
            .equals("org.apache.spark.sql.columnar.CachedBatch");
  }

  /** A job's own objects go to the peer's disk as bytes, since the peer may lack their classes. */
  private static BlockUpload cached(BlockId id, BlockInfo info, boolean isPlainData) {
    StorageLevel level = info.level();
    // Spark picks a serialiser by the class tag only for strings and primitives.
    boolean keepsItsTag = isPlainData || info.classTag().runtimeClass().getClassLoader() == null;
    return upload(
        () -> Collections.singletonList(new Tuple2<>(id, blocks().getLocalBlockData(id))),
        isPlainData
            ? StorageLevel.apply(
                level.useDisk(), level.useMemory(), level.useOffHeap(), level.deserialized(), 1)
            : StorageLevel.DISK_ONLY(),
        keepsItsTag ? info.classTag() : ClassTag$.MODULE$.Any());
  }

  private static BlockUpload upload(
      Callable<List<Tuple2<BlockId, ManagedBuffer>>> reader,
      StorageLevel level,
      @Nullable ClassTag<?> type) {
    return peer -> {
      List<Tuple2<BlockId, ManagedBuffer>> parts;
      try {
        parts = reader.call();
      } catch (Exception goneOrUnserialisable) {
        return 0;
      }
      if (Thread.interrupted()) {
        // Serialising the block made a CUDA call that failed.
        return 0;
      }
      long bytes = 0;
      for (Tuple2<BlockId, ManagedBuffer> part : parts) {
        bytes += part._2().size();
        Reflect.call(
            blocks().blockTransferService(),
            UPLOAD,
            peer.host(),
            peer.port(),
            peer.executorId(),
            part._1(),
            part._2(),
            level,
            type);
      }
      return bytes;
    };
  }
}
