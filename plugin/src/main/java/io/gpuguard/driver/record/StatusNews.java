package io.gpuguard.driver.record;

import io.gpuguard.protocol.ExecutorStatus;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Says in the driver's log what executors find. A notebook's user sees no other. */
public final class StatusNews {
  private final Consumer<String> warn;

  public StatusNews(Consumer<String> warn) {
    this.warn = warn;
  }

  public void compare(@Nullable ExecutorStatus before, ExecutorStatus now) {
    if (now.probeTimeouts > 0 && (before == null || before.probeTimeouts == 0)) {
      warn.accept(
          where(now)
              + " waited spark.gpuGuard.probe.timeout for the CUDA driver, so results are going unverified until it answers. If the context then proves dead, the incident will name their tasks.");
    }
  }

  private static String where(ExecutorStatus status) {
    return "spark-gpu-guard on executor " + status.executorId + " (" + status.host + ")";
  }
}
