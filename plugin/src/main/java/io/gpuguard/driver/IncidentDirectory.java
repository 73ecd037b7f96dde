package io.gpuguard.driver;

import io.gpuguard.record.Quarantine;
import io.gpuguard.record.QuarantineStore;
import io.gpuguard.record.RecordFiles;
import io.gpuguard.record.Stored;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Threads;
import java.io.IOException;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.hadoop.conf.Configuration;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Writes each record to a file of its own on a background thread. A write that fails is tried
 * again.
 */
final class IncidentDirectory {
  private static final Logger LOG = LoggerFactory.getLogger(IncidentDirectory.class);
  private static final long SLOW_MILLIS = 5000;
  private static final long RETRY_MILLIS = 15_000;
  private static final int MAX_UNWRITTEN = 1000;
  private static final long IDLE = Long.MAX_VALUE;

  private interface Write {
    void to(RecordFiles files) throws IOException;
  }

  private final String directory;
  private final Configuration hadoop;
  private final Outbox outbox = new Outbox("incident-dir");
  private final BestEffort writing =
      new BestEffort(
          "can't write to spark.gpuGuard.incidentDir, and will keep trying. Incidents still reach this log and the event log");

  /** By file, so that a record's later version replaces one that is waiting. */
  private final Map<String, Write> unwritten = new ConcurrentHashMap<>();

  private volatile long writingSince = IDLE;
  private volatile long retryAt;
  private boolean warnedSlow;

  IncidentDirectory(String directory, Configuration hadoop) {
    this.directory = directory;
    this.hadoop = hadoop;
  }

  void write(RecordFiles.Folder folder, String id, Stored record) {
    offer(folder + "/" + id, files -> files.write(folder, id, record));
  }

  void share(Quarantine record) {
    offer(record.id, files -> QuarantineStore.add(files, record));
  }

  private void offer(String file, Write write) {
    if (unwritten.size() < MAX_UNWRITTEN) {
      unwritten.put(file, write);
    }
    outbox.offer(this::flush);
  }

  private void flush() {
    writingSince = Threads.now();
    if (!unwritten.isEmpty()) {
      writing.run(
          () -> {
            try (RecordFiles files = new RecordFiles(directory, hadoop)) {
              unwritten.forEach(
                  (file, write) -> {
                    if (writing.run(() -> write.to(files))) {
                      unwritten.remove(file, write);
                    }
                  });
            }
          });
    }
    retryAt = Threads.now() + RETRY_MILLIS;
    writingSince = IDLE;
  }

  void tick() {
    if (!warnedSlow && Threads.now() - SLOW_MILLIS > writingSince) {
      warnedSlow = true;
      LOG.warn("spark.gpuGuard.incidentDir is slow: one write has taken over {} ms.", SLOW_MILLIS);
    } else if (!unwritten.isEmpty() && writingSince == IDLE && Threads.now() >= retryAt) {
      outbox.offer(this::flush);
    }
  }

  void close(long deadline) {
    outbox.offer(this::flush);
    outbox.close(deadline);
    if (!unwritten.isEmpty()) {
      LOG.warn("{} file(s) were never written to spark.gpuGuard.incidentDir.", unwritten.size());
    }
  }
}
