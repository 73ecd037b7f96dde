package io.gpuguard.spark;

import java.lang.reflect.Field;
import java.util.function.Predicate;
import org.apache.spark.BarrierTaskContext;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.rpc.AbortableRpcFuture;
import org.apache.spark.rpc.RpcAddress;
import org.apache.spark.rpc.RpcEndpointRef;
import org.apache.spark.rpc.RpcTimeout;
import org.apache.spark.scheduler.OutputCommitCoordinator;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.BlockManagerId;
import org.apache.spark.storage.BlockManagerMaster;
import org.apache.spark.storage.BlockManagerMessages.RegisterBlockManager;
import org.apache.spark.storage.BlockManagerMessages.UpdateBlockInfo;
import org.apache.spark.storage.ShuffleIndexBlockId;
import scala.Option;
import scala.concurrent.Future;
import scala.concurrent.Future$;
import scala.reflect.ClassTag;

/**
 * Wraps one of the driver's RPC endpoints, and sees each message on the sender's thread. Each
 * endpoint has a nested class of its own, so that a Spark which lacks one keeps the other checks.
 */
public final class CheckedEndpoint extends RpcEndpointRef {
  private static final long serialVersionUID = 1;

  /**
   * Puts a check before the request with which Hadoop's writers and DataSource V2 ask the driver
   * whether a task may commit.
   */
  public static final class CommitRequests {
    private CommitRequests() {}

    public static void precede(Runnable check) {
      OutputCommitCoordinator coordinator = SparkEnv.get().outputCommitCoordinator();
      coordinator.coordinatorRef_$eq(
          Option.apply(after(check, coordinator.coordinatorRef().get())));
    }
  }

  /**
   * Puts a check before barrier() and allGather(), in which a task sends a message to its peers
   * through the driver.
   */
  public static final class BarrierRequests {
    private static final Field COORDINATOR =
        Reflect.declared(BarrierTaskContext.class, "barrierCoordinator");

    private BarrierRequests() {}

    public static void precede(TaskContext task, Runnable check) throws IllegalAccessException {
      COORDINATOR.set(task, after(check, (RpcEndpointRef) COORDINATOR.get(task)));
    }
  }

  /**
   * Puts a check before what an executor tells the driver of its blocks. A new block stays locked,
   * unknown to others and without replicas until it has been reported.
   */
  public static final class BlockReports {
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
        return checks.receivedMapOutput(
            output.shuffleId(), output.mapId(), update.blockManagerId());
      } else if (!block.isShuffle() && !block.isBroadcast()) {
        checks.beforeCaching();
      }
      return true;
    }
  }

  private final RpcEndpointRef real;
  private final transient Predicate<Object> passesOn;

  /** A question that is not passed on is answered with true. */
  CheckedEndpoint(RpcEndpointRef real, Predicate<Object> passesOn) {
    super(SparkEnv.get().conf());
    this.real = real;
    this.passesOn = passesOn;
  }

  static CheckedEndpoint after(Runnable check, RpcEndpointRef real) {
    return new CheckedEndpoint(
        real,
        question -> {
          check.run();
          return true;
        });
  }

  @Override
  @SuppressWarnings("unchecked")
  public <T> Future<T> ask(Object question, RpcTimeout timeout, ClassTag<T> type) {
    return passesOn.test(question)
        ? real.ask(question, timeout, type)
        : Future$.MODULE$.successful((T) (Object) true);
  }

  @Override
  public <T> AbortableRpcFuture<T> askAbortable(
      Object question, RpcTimeout timeout, ClassTag<T> type) {
    return passesOn.test(question)
        ? real.askAbortable(question, timeout, type)
        : super.askAbortable(question, timeout, type);
  }

  @Override
  public void send(Object message) {
    real.send(message);
  }

  @Override
  public RpcAddress address() {
    return real.address();
  }

  @Override
  public String name() {
    return real.name();
  }
}
