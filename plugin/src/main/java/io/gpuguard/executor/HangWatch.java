package io.gpuguard.executor;

import io.gpuguard.config.Settings;
import io.gpuguard.device.Watchdog;
import io.gpuguard.record.Detection;
import io.gpuguard.support.Threads;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Notices a probe that stays blocked. A long kernel doesn't block the probe, which never waits for
 * kernels.
 */
final class HangWatch {
  private static final Logger LOG = LoggerFactory.getLogger(HangWatch.class);

  private final ThisExecutor executor;
  private final Watchdog watchdog;

  private boolean warned;
  private boolean overdue;

  HangWatch(ThisExecutor executor, Watchdog watchdog) {
    this.executor = executor;
    this.watchdog = watchdog;
  }

  void look() {
    Settings settings = executor.settings;
    long blocked = watchdog.blockedMillis();
    boolean wasOverdue = overdue;
    int code = watchdog.stickyCode();
    overdue =
        (settings.hangTimeout > 0 && blocked >= settings.hangTimeout && watchdog.cudaHasStarted())
            || (settings.stallTimeout > 0
                && blocked >= settings.stallTimeout
                && executor.contexts.resultsWait())
            || (code != 0 && blocked >= settings.confirmTimeout);
    // Twice in a row, so that a long pause of the whole JVM is not taken for a hang.
    if (overdue && wasOverdue) {
      executor.verdict.reach(Detection.HANG, code, null);
    } else if (blocked >= settings.probeTimeout && !warned) {
      warned = true;
      // On another thread, in case the logger is stuck too.
      Threads.start(
          "helper",
          () ->
              LOG.warn(
                  "spark-gpu-guard's probe has been blocked in the CUDA driver for {} ms."
                      + " spark.gpuGuard.hang.timeout halts such an executor.",
                  blocked));
    }
  }
}
