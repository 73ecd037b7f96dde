package io.gpuguard.spark;

import com.codahale.metrics.MetricSet;
import io.gpuguard.protocol.MovedOutputs;
import io.gpuguard.support.Threads;
import java.lang.reflect.Field;
import java.util.Collections;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import org.apache.spark.SparkEnv;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.network.shuffle.BlockFetchingListener;
import org.apache.spark.network.shuffle.BlockStoreClient;
import org.apache.spark.network.shuffle.DownloadFileManager;
import org.apache.spark.network.shuffle.checksum.Cause;
import org.apache.spark.storage.BlockManager;
import org.apache.spark.storage.BlockManagerId;
import org.apache.spark.storage.HostLocalDirManager;
import org.jspecify.annotations.Nullable;

/**
 * Fetches a shuffle block from the peer to which a drain has moved it. A running task keeps the
 * addresses that it was launched with, and Spark would fail its whole stage attempt for one of them
 * (SPARK-44635). With this, a halted executor need not stay for its readers.
 */
public final class FollowingFetches extends BlockStoreClient {
  private static final Field CLIENT = Reflect.declared(BlockManager.class, "blockStoreClient");
  private static final Field HOSTS_CLIENT =
      Reflect.declared(HostLocalDirManager.class, "blockStoreClient");

  private final BlockStoreClient real;
  private final Function<MovedOutputs, MovedOutputs.@Nullable Answer> driver;

  /** Failures arrive on Netty's threads, which must not wait. */
  private final ThreadPoolExecutor helpers =
      new ThreadPoolExecutor(
          4, 4, 1, TimeUnit.MINUTES, new LinkedBlockingQueue<>(), Threads.named("fetch"));

  private FollowingFetches(
      BlockStoreClient real, Function<MovedOutputs, MovedOutputs.@Nullable Answer> driver) {
    this.real = real;
    this.driver = driver;
    helpers.allowCoreThreadTimeOut(true);
  }

  /** A shuffle service outlives the executors, so with one there is nothing to follow. */
  public static void install(Function<MovedOutputs, MovedOutputs.@Nullable Answer> driver)
      throws IllegalAccessException {
    BlockManager blocks = SparkEnv.get().blockManager();
    if (!blocks.externalShuffleServiceEnabled()) {
      FollowingFetches client = new FollowingFetches(blocks.blockStoreClient(), driver);
      CLIENT.set(blocks, client);
      if (blocks.hostLocalDirManager().isDefined()) {
        HOSTS_CLIENT.set(blocks.hostLocalDirManager().get(), client);
      }
    }
  }

  public static String[] localDirs() {
    return SparkEnv.get().blockManager().diskBlockManager().localDirsString();
  }

  @Override
  public void fetchBlocks(
      String host,
      int port,
      String executorId,
      String[] blocks,
      BlockFetchingListener listener,
      DownloadFileManager files) {
    real.fetchBlocks(
        host, port, executorId, blocks, new Fetch(executorId, blocks, listener, files), files);
  }

  /** One request's blocks. */
  private final class Fetch implements BlockFetchingListener {
    private final MovedOutputs question;
    private final BlockFetchingListener task;
    private final DownloadFileManager files;

    /**
     * Spark can report a block's failure more than once, and a block that arrived twice would be
     * read twice.
     */
    private final Set<String> outstanding = ConcurrentHashMap.newKeySet();

    private @Nullable CompletableFuture<MovedOutputs.@Nullable Answer> answer;

    Fetch(
        String executorId, String[] blocks, BlockFetchingListener task, DownloadFileManager files) {
      question = new MovedOutputs(executorId, blocks);
      this.task = task;
      this.files = files;
      Collections.addAll(outstanding, blocks);
    }

    @Override
    public void onBlockFetchSuccess(String block, ManagedBuffer data) {
      if (outstanding.remove(block)) {
        task.onBlockFetchSuccess(block, data);
      }
    }

    @Override
    @SuppressWarnings("FutureReturnValueIgnored") // The task hears of every outcome.
    public void onBlockFetchFailure(String block, Throwable failure) {
      if (!outstanding.remove(block)) {
        return;
      } else if (failure instanceof Error) {
        // Spark itself fetches again when Netty has run out of memory.
        task.onBlockFetchFailure(block, failure);
        return;
      }
      askOnce().whenCompleteAsync((moved, unanswered) -> follow(block, failure, moved), helpers);
    }

    private synchronized CompletableFuture<MovedOutputs.@Nullable Answer> askOnce() {
      if (answer == null) {
        answer = CompletableFuture.supplyAsync(() -> driver.apply(question), helpers);
      }
      return answer;
    }

    private void follow(String block, Throwable failure, MovedOutputs.@Nullable Answer moved) {
      BlockManagerId peer = moved == null ? null : moved.peers.get(block);
      if (peer == null) {
        task.onBlockFetchFailure(block, failure);
      } else {
        fetchBlocks(peer.host(), peer.port(), peer.executorId(), new String[] {block}, task, files);
      }
    }
  }

  /** With no shuffle service, Spark asks one executor at a time. */
  @Override
  @SuppressWarnings("FutureReturnValueIgnored") // The caller hears of every outcome.
  public void getHostLocalDirs(
      String host,
      int port,
      String[] executorIds,
      CompletableFuture<Map<String, String[]>> result) {
    CompletableFuture<Map<String, String[]>> asked = new CompletableFuture<>();
    asked
        .thenAccept(result::complete)
        .exceptionally(
            failure -> {
              helpers.execute(() -> followDirs(executorIds[0], failure.getCause(), result));
              return null;
            });
    real.getHostLocalDirs(host, port, executorIds, asked);
  }

  private void followDirs(
      String executorId,
      @Nullable Throwable failure,
      CompletableFuture<Map<String, String[]>> result) {
    MovedOutputs.Answer moved = driver.apply(new MovedOutputs(executorId));
    if (moved == null || moved.localDirs == null) {
      result.completeExceptionally(failure);
    } else {
      result.complete(Collections.singletonMap(executorId, moved.localDirs));
    }
  }

  @Override
  public Cause diagnoseCorruption(
      String host,
      int port,
      String executorId,
      int shuffle,
      long map,
      int reducer,
      long checksum,
      String algorithm) {
    return real.diagnoseCorruption(
        host, port, executorId, shuffle, map, reducer, checksum, algorithm);
  }

  @Override
  public MetricSet shuffleMetrics() {
    return real.shuffleMetrics();
  }

  /** Spark closes the real client itself. */
  @Override
  public void close() {}
}
