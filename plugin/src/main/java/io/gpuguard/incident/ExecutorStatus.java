package io.gpuguard.incident;

import java.io.Serializable;
import org.jspecify.annotations.Nullable;

/** What an executor tells the driver of itself. */
public final class ExecutorStatus implements Serializable {
  public static final long INTERVAL_MILLIS = 30_000;
  private static final long serialVersionUID = 1;

  /** What the probe can see. */
  public enum Coverage {
    TYPES_ONLY(0),
    NO_CONTEXT(1),
    WATCHING(2);

    public final int gauge;

    Coverage(int gauge) {
      this.gauge = gauge;
    }
  }

  /** Whether Python workers probe themselves. */
  public enum PythonCoverage {
    UNPROBED(0),
    NO_WORKER(1),
    PROBED(2);

    public final int gauge;

    PythonCoverage(int gauge) {
      this.gauge = gauge;
    }
  }

  /** Asks whether its GPU is withheld. Spark logs any answer to a message that was sent one way. */
  public boolean wantsAnswer;

  public String executorId = "";
  public String host = "";
  public @Nullable Gpu gpu;

  /** NVML's evidence that the GPU should get no more tasks. */
  public @Nullable String sickness;

  public Coverage coverage = Coverage.TYPES_ONLY;
  public PythonCoverage python = PythonCoverage.UNPROBED;
  public long probeMicros;
  public long probeTimeouts;
  public boolean probeBlocked;
}
