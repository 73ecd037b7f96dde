package io.gpuguard.executor;

import io.gpuguard.incident.ExecutorStatus;
import io.gpuguard.incident.Gpu;
import io.gpuguard.support.Optionally;
import io.gpuguard.support.Threads;
import java.util.concurrent.CountDownLatch;
import java.util.function.Supplier;
import org.apache.spark.api.plugin.PluginContext;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Keeps a new executor inside the plugin's init while its GPU is withheld. */
final class Parking {
  private static final Logger LOG = LoggerFactory.getLogger(Parking.class);
  private static final long POLL_MILLIS = 1000;

  private final PluginContext driver;
  private final Supplier<ExecutorStatus> status;
  private final Exit exit;

  Parking(PluginContext driver, Supplier<ExecutorStatus> status, Exit exit) {
    this.driver = driver;
    this.status = status;
    this.exit = exit;
  }

  /** Asks the driver. The first call also warms the path of a halt. */
  boolean isWithheld() throws Exception {
    ExecutorStatus question = status.get();
    question.wantsAnswer = true;
    return Boolean.TRUE.equals(driver.ask(question));
  }

  /**
   * Never returns, so that no later plugin's init meets the GPU and exits. That blocks the
   * executor's inbox, so it has to find out for itself when it is released or the driver has gone.
   */
  void stay() {
    LOG.warn(
        "spark-gpu-guard has parked this executor: {} is withheld from tasks.",
        Gpu.label(status.get().gpu));
    CountDownLatch never = new CountDownLatch(1);
    try {
      new Optionally("has lost the driver, so this parked executor exits")
          .run(
              () -> {
                do {
                  Threads.await(never, Threads.now() + POLL_MILLIS);
                } while (isWithheld());
              });
    } finally {
      exit.now(0);
    }
  }
}
