package io.gpuguard.driver;

import io.gpuguard.config.Settings;
import io.gpuguard.policy.Policy;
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
import java.util.function.Predicate;
import org.apache.hadoop.conf.Configuration;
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

  private final Settings settings;
  private final Configuration hadoop;
  private final BestEffort reading =
      new BestEffort(
          "can't read the shared quarantines in spark.gpuGuard.incidentDir, and will keep trying");
  private final AtomicBoolean warnedOfAFile = new AtomicBoolean();
  private boolean warnedSlow;
  private @Nullable Ledger told;
  private Instant nextEnd = Instant.MAX;
  private @Nullable RecordFiles files;
  private @Nullable QuarantineStore store;
  private volatile @Nullable Ledger ledger;
  private volatile long lookingSince = IDLE;

  DirectoryReader(Settings settings, Configuration hadoop) {
    this.settings = settings;
    this.hadoop = hadoop;
  }

  void start(CountDownLatch stopped) {
    // Often enough not to miss a quarantine by comparison, however short those are set to be.
    long interval =
        Math.min(
            INTERVAL_MILLIS, Math.max(SHORTEST_INTERVAL_MILLIS, settings.quarantineTimeout / 4));
    Threads.start(
        "fleet",
        () -> {
          do {
            Threads.survive(this::look);
          } while (!Threads.await(stopped, Threads.now() + interval));
          closeFiles();
        });
  }

  private void look() {
    lookingSince = Threads.now();
    Ledger seen = reading.get(this::read);
    if (seen == null) {
      // The job may since have set the keys that this store needs.
      closeFiles();
    }
    lookingSince = IDLE;
    if (seen != null || ledger == null) {
      ledger = seen != null ? seen : new Ledger(Collections.emptyList());
    }
  }

  private Ledger read() throws IOException {
    if (files == null || store == null) {
      files = new RecordFiles(settings.incidentDir, hadoop);
      store =
          new QuarantineStore(
              files, Duration.ofMillis(settings.quarantineTimeout), this::unreadable);
    }
    if (settings.sharesQuarantines) {
      return store.readAll(Instant.now());
    }
    // An application's own directory is made when it first has something to write.
    return files.exists()
        ? store.readOperators(Instant.now())
        : new Ledger(Collections.emptyList());
  }

  private void closeFiles() {
    RecordFiles open = files;
    files = null;
    store = null;
    if (open != null) {
      reading.run(open::close);
    }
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
  void tell(Policy policy, Predicate<Quarantine> isOwn) {
    if (!warnedSlow && Threads.now() - SLOW_MILLIS > lookingSince) {
      warnedSlow = true;
      LOG.warn(
          "spark.gpuGuard.incidentDir is slow to read. This application goes on without news of shared quarantines.");
    }
    Ledger latest = ledger;
    Instant now = Instant.now();
    if (latest != null && !(latest.equals(told) && now.isBefore(nextEnd))) {
      List<Quarantine> others = latest.inForce(now);
      others.removeIf(isOwn);
      policy.applySharedQuarantines(others, latest.releasedIds(), Threads.now());
      told = latest;
      nextEnd =
          others.stream().map(Quarantine::end).min(Comparator.naturalOrder()).orElse(Instant.MAX);
    }
  }
}
