package io.gpuguard.executor;

import io.gpuguard.config.Settings;
import io.gpuguard.device.Watchdog;
import io.gpuguard.record.Detection;
import io.gpuguard.support.Threads;
import java.util.function.BooleanSupplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Notices a probe that stays blocked. A long kernel doesn't block the probe, which never waits for
 * kernels.
 */
final class HangWatch {
  private static final Logger LOG = LoggerFactory.getLogger(HangWatch.class);

  private final Settings settings;
  private final Watchdog watchdog;
  private final Verdict verdict;
  private final BooleanSupplier resultsWait;
  private boolean warned;
  private boolean overdue;

  HangWatch(Settings settings, Watchdog watchdog, Verdict verdict, BooleanSupplier resultsWait) {
    this.resultsWait = resultsWait;
    this.settings = settings;
    this.watchdog = watchdog;
    this.verdict = verdict;
  }

  void look() {
    long blocked = watchdog.blockedMillis();
    boolean wasOverdue = overdue;
    int code = watchdog.stickyCode();
    overdue =
        (settings.hangTimeout > 0 && blocked >= settings.hangTimeout && watchdog.cudaHasStarted())
            || (settings.stallTimeout > 0
                && blocked >= settings.stallTimeout
                && resultsWait.getAsBoolean())
            || (code != 0 && blocked >= settings.confirmTimeout);
    // Twice in a row, so that a long pause of the whole JVM is not taken for a hang.
    if (overdue && wasOverdue) {
      verdict.reach(Detection.HANG, code, null);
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
