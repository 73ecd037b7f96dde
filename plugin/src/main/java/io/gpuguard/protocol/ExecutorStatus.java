package io.gpuguard.protocol;

import io.gpuguard.record.Gpu;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.spark.storage.BlockManagerId;
import org.jspecify.annotations.Nullable;

/** What an executor tells the driver of itself. */
public final class ExecutorStatus implements Question<ExecutorStatus.Duty> {
  public static final long INTERVAL_MILLIS = 30_000;

  private static final long serialVersionUID = 1;

  /** What the executor is to do. */
  public enum Duty {
    WORK,
    /** A starting executor is to ask again in a moment. */
    WAIT,
    PARK
  }

  /** Of the JVM's probe, or of Python workers. */
  public enum Coverage {
    OFF(0),
    NOTHING_TO_WATCH(1),
    WATCHING(2);

    /** What the metrics show. */
    public final int gauge;

    Coverage(int gauge) {
      this.gauge = gauge;
    }
  }

  public String executorId = "";
  public String host = "";

  /** The executor is still in the plugin's init, where Spark offers it no task. */
  public boolean starting;

  /**
   * The address to which a draining peer may upload blocks. Null until this executor is ready for
   * them.
   */
  public @Nullable BlockManagerId takesBlocksAt;

  public @Nullable Gpu gpu;

  /** Empty unless the executor was assigned more than one GPU. */
  public List<Gpu> gpus = new ArrayList<>();

  /** The executor was assigned a GPU, or has had a CUDA context. */
  public boolean usesGpu;

  /** NVML's evidence that the GPU should get no more tasks. */
  public @Nullable String deviceEvidence;

  public boolean evidenceIsAgainstHost;
  public @Nullable Long eccAtStart;
  public @Nullable List<String> slowedBy;
  public @Nullable String crashFile;

  /** The executor's JVM is set to abort on an OutOfMemoryError, which then looks like a crash. */
  public boolean abortsOnFullHeap;

  /** The features that are off on this executor, each with the reason. */
  public Map<String, String> off = new TreeMap<>();

  public Coverage coverage = Coverage.OFF;
  public Coverage python = Coverage.OFF;
  public long probeMicros;
  public long probeTimeouts;
  public boolean probeBlocked;

  /** A result is waiting for a blocked probe, in the JVM or in a Python worker. */
  public boolean resultsWait;
}
