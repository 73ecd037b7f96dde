package io.gpuguard.spark;

import org.apache.spark.SparkEnv;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.BlockManagerId;
import org.apache.spark.storage.BlockManagerMaster;
import org.apache.spark.storage.BlockManagerMessages.RegisterBlockManager;
import org.apache.spark.storage.BlockManagerMessages.UpdateBlockInfo;
import org.apache.spark.storage.ShuffleIndexBlockId;

/**
 * Puts a check before what an executor tells the driver of its blocks. A new block stays locked,
 * unknown to others and without replicas until it has been reported.
 */
public final class BlockReports {
  /** Each method runs before the report, and stops it by throwing or by not returning. */
  public interface Checks {
    void beforeCaching();

    void beforeRegistering();

    /** Returns whether Spark's own report is still needed. */
    boolean receivedMapOutput(int shuffle, long map, BlockManagerId here);
  }

  private BlockReports() {}

  public static void precede(Checks checks) {
    BlockManagerMaster master = SparkEnv.get().blockManager().master();
    Object memory = SparkEnv.get().memoryManager();
    master.driverEndpoint_$eq(
        new CheckedEndpoint(master.driverEndpoint(), report -> passesOn(report, checks, memory)));
  }

  private static boolean passesOn(Object report, Checks checks, Object memory) {
    if (report instanceof RegisterBlockManager) {
      checks.beforeRegistering();
    }
    if (!(report instanceof UpdateBlockInfo)) {
      return true;
    }
    UpdateBlockInfo update = (UpdateBlockInfo) report;
    BlockId block = update.blockId();
    // Under the memory manager's lock, an old block is being moved to disk.
    if (!update.storageLevel().isValid() || Thread.holdsLock(memory)) {
      return true;
    } else if (block instanceof ShuffleIndexBlockId) {
      ShuffleIndexBlockId output = (ShuffleIndexBlockId) block;
      return checks.receivedMapOutput(output.shuffleId(), output.mapId(), update.blockManagerId());
    } else if (!block.isShuffle() && !block.isBroadcast()) {
      checks.beforeCaching();
    }
    return true;
  }
}
