package io.gpuguard.driver;

import io.gpuguard.record.Ledger;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.QuarantineStore;
import io.gpuguard.record.RecordFiles;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Threads;
import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.lang3.math.NumberUtils;
import org.apache.hadoop.fs.Path;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Reads the shared directory on a thread of its own, and keeps what it last saw. */
final class DirectoryReader {
  private static final Logger LOG = LoggerFactory.getLogger(DirectoryReader.class);
  private static final long INTERVAL_MILLIS = 15_000;
  private static final long SHORTEST_INTERVAL_MILLIS = 250;
  private static final long SLOW_MILLIS = 10_000;
  private static final long IDLE = Long.MAX_VALUE;

  private final ThisDriver driver;
  private final CountDownLatch stopped;
  private final BestEffort reading =
      new BestEffort(
          "can't read the shared quarantines in spark.gpuGuard.incidentDir, and will keep trying");
  private final AtomicBoolean warnedOfAFile = new AtomicBoolean();
  private boolean warnedSlow;
  private @Nullable Ledger told;
  private Instant nextEnd = Instant.MAX;
  private volatile @Nullable Ledger ledger;
  private volatile long lookingSince = Threads.now();

  DirectoryReader(ThisDriver driver, CountDownLatch stopped) {
    this.driver = driver;
    this.stopped = stopped;
  }

  /** After a failure it opens the directory anew: the job may since have set the store's keys. */
  void readUntilStopped() {
    do {
      Threads.survive(() -> reading.run(this::openAndKeepReading));
      if (ledger == null) {
        ledger = new Ledger(Collections.emptyList());
      }
    } while (awaitNextLook());
  }

  private void openAndKeepReading() throws IOException {
    try (RecordFiles files =
        new RecordFiles(driver.settings.incidentDir, driver.spark.hadoopConfiguration())) {
      Duration longest = Duration.ofMillis(driver.settings.quarantineTimeout);
      QuarantineStore store = new QuarantineStore(files, longest, this::unreadable);
      do {
        if (driver.settings.sharesQuarantines) {
          ledger = store.readAll(Instant.now());
        } else if (files.exists()) {
          ledger = store.readOperators(Instant.now());
        } else {
          // An application's own directory is made when it first has something to write.
          ledger = new Ledger(Collections.emptyList());
        }
      } while (awaitNextLook());
    }
  }

  /** Returns false once the driver has stopped. */
  private boolean awaitNextLook() {
    // Often enough not to miss a quarantine by comparison, however short those are set to be.
    long interval = Math.max(SHORTEST_INTERVAL_MILLIS, driver.settings.quarantineTimeout / 4);
    lookingSince = IDLE;
    boolean hasStopped =
        Threads.await(stopped, Threads.now() + Math.min(interval, INTERVAL_MILLIS));
    lookingSince = Threads.now();
    return !hasStopped;
  }

  private void unreadable(Path file) {
    if (!warnedOfAFile.getAndSet(true)) {
      LOG.warn(
          "spark-gpu-guard ignores {} and any like it: it is no record that can be read.",
          file.toUri());
    }
  }

  /**
   * Tells the policy of any change. Quarantines expire on time even if the directory can't be read.
   */
  void tellThePolicy() {
    if (!warnedSlow && Threads.now() - SLOW_MILLIS > lookingSince) {
      warnedSlow = true;
      LOG.warn(
          "spark.gpuGuard.incidentDir is slow to read. This application goes on without news of shared quarantines.");
    }
    Ledger latest = ledger;
    Instant now = Instant.now();
    if (latest != null && !(latest.equals(told) && now.isBefore(nextEnd))) {
      List<Quarantine> others = latest.inForce(now);
      others.removeIf(this::isOwn);
      driver.policy.applySharedQuarantines(others, latest.releasedIds(), Threads.now());
      told = latest;
      nextEnd =
          others.stream().map(Quarantine::end).min(Comparator.naturalOrder()).orElse(Instant.MAX);
    }
  }

  /**
   * On YARN an earlier attempt of this application had the same id, so the time at the end of the
   * record's id is compared too.
   */
  private boolean isOwn(Quarantine record) {
    long written = NumberUtils.toLong(StringUtils.substringAfterLast(record.id, "-"));
    return record.applicationId.equals(driver.spark.applicationId())
        && written >= driver.spark.startTime();
  }
}
