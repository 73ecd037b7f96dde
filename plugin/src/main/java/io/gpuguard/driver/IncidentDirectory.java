package io.gpuguard.driver;

import io.gpuguard.record.Incident;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.QuarantineStore;
import io.gpuguard.record.RecordFiles;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Threads;
import java.io.IOException;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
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

  /** By id, so that a record's later version replaces one that is waiting. */
  private final Map<String, Write> incidents = new ConcurrentHashMap<>();

  /** These go first, and have no limit: there are few, and other applications need each. */
  private final Map<String, Write> quarantines = new ConcurrentHashMap<>();

  private final Drops dropped =
      new Drops("incident file(s), because too many wait for spark.gpuGuard.incidentDir");

  private final AtomicBoolean flushIsQueued = new AtomicBoolean();
  private volatile long writingSince = IDLE;
  private volatile long retryAt;
  private boolean warnedSlow;

  IncidentDirectory(String directory, Configuration hadoop) {
    this.directory = directory;
    this.hadoop = hadoop;
  }

  void write(Incident incident) {
    if (incidents.size() < MAX_UNWRITTEN || incidents.containsKey(incident.id)) {
      incidents.put(
          incident.id, files -> files.write(RecordFiles.Folder.INCIDENTS, incident.id, incident));
    } else {
      dropped.add();
    }
    flushSoon();
  }

  void write(Quarantine record) {
    quarantines.put(record.id, files -> QuarantineStore.add(files, record));
    flushSoon();
  }

  private void flushSoon() {
    if (flushIsQueued.compareAndSet(false, true)) {
      outbox.offer(this::flush);
    }
  }

  private void flush() {
    flushIsQueued.set(false);
    writingSince = Threads.now();
    if (unwritten() > 0) {
      writing.run(
          () -> {
            try (RecordFiles files = new RecordFiles(directory, hadoop)) {
              writeQuarantines(files);
              for (String id : incidents.keySet()) {
                write(id, incidents, files);
                writeQuarantines(files);
              }
            }
          });
    }
    retryAt = Threads.now() + RETRY_MILLIS;
    writingSince = IDLE;
  }

  private void writeQuarantines(RecordFiles files) {
    quarantines.keySet().forEach(id -> write(id, quarantines, files));
  }

  private void write(String id, Map<String, Write> waiting, RecordFiles files) {
    Write write = Objects.requireNonNull(waiting.get(id));
    if (writing.run(() -> write.to(files))) {
      waiting.remove(id, write);
    }
  }

  private int unwritten() {
    return incidents.size() + quarantines.size();
  }

  void tick() {
    if (!warnedSlow && Threads.now() - SLOW_MILLIS > writingSince) {
      warnedSlow = true;
      LOG.warn("spark.gpuGuard.incidentDir is slow: one write has taken over {} ms.", SLOW_MILLIS);
    } else if (unwritten() > 0 && writingSince == IDLE && Threads.now() >= retryAt) {
      flushSoon();
    }
  }

  void close(long deadline) {
    flushSoon();
    outbox.close(deadline);
    dropped.logTheTotal();
    if (unwritten() > 0) {
      LOG.warn("{} file(s) were never written to spark.gpuGuard.incidentDir.", unwritten());
    }
  }
}
