package io.gpuguard.executor;

import io.gpuguard.protocol.ExecutorStatus.Duty;
import io.gpuguard.record.Gpu;
import io.gpuguard.support.Background;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Threads;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Keeps a new executor inside the plugin's init while its GPU is quarantined, where Spark offers it
 * no tasks.
 */
final class Parking {
  private static final Logger LOG = LoggerFactory.getLogger(Parking.class);
  private static final long POLL_MILLIS = 1000;

  private static final long WAIT_MILLIS = 200;

  private Parking() {}

  /**
   * Whether the driver wants this executor parked. It waits for as long as the driver says to. If
   * the driver doesn't answer, the executor is not parked.
   */
  static boolean isCalledFor(@Nullable Duty firstAnswer, ThisExecutor executor) {
    Duty answer = firstAnswer;
    while (answer == Duty.WAIT) {
      Threads.pause(WAIT_MILLIS);
      answer =
          Background.within(executor.settings.haltDeadline, executor.updates::askWhetherToStart);
    }
    return answer == Duty.PARK;
  }

  /**
   * Never returns, so that no later plugin's init meets the GPU and exits. That blocks the
   * executor's inbox, so it has to find out for itself when it is released or the driver has gone.
   */
  static void stay(ThisExecutor executor) {
    LOG.warn(
        "spark-gpu-guard has parked this executor: {} is quarantined.",
        Gpu.label(executor.monitor.gpu()));

    try {
      new BestEffort("has lost the driver, so this parked executor exits")
          .run(
              () -> {
                do {
                  Threads.pause(POLL_MILLIS);
                } while (executor.updates.tellDriver() == Duty.PARK);
              });
    } finally {
      executor.exitAt(0, 0);
    }
  }
}
