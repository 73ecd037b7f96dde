package io.gpuguard.driver;

import io.gpuguard.support.Threads;
import java.util.concurrent.atomic.AtomicLong;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Counts what had to be dropped, and logs the count at most once a minute. */
final class Drops {
  private static final Logger LOG = LoggerFactory.getLogger(Drops.class);
  private static final long QUIET_MILLIS = 60_000;

  private final String what;
  private final AtomicLong count = new AtomicLong();
  private volatile long logged;
  private volatile long quietUntil = Long.MIN_VALUE;

  Drops(String what) {
    this.what = what;
  }

  void add() {
    count.incrementAndGet();
    if (Threads.now() >= quietUntil) {
      quietUntil = Threads.now() + QUIET_MILLIS;
      // The log may be what is slow.
      Threads.start("helper", this::logTheTotal);
    }
  }

  void logTheTotal() {
    long total = count.get();
    if (total > logged) {
      logged = total;
      LOG.warn("spark-gpu-guard has so far dropped {} {}.", total, what);
    }
  }
}
