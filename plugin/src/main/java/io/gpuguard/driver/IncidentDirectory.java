package io.gpuguard.driver;

import io.gpuguard.record.Incident;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.QuarantineStore;
import io.gpuguard.record.RecordFiles;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Threads;
import java.io.IOException;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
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

  private final String directory;
  private final Configuration hadoop;

  /** One waiting flush is enough, because it writes whatever is unwritten when its turn comes. */
  private final Outbox outbox = new Outbox("incident-dir", 1);

  private final BestEffort writing =
      new BestEffort(
          "can't write to spark.gpuGuard.incidentDir, and will keep trying. Incidents still reach this log and the event log");

  /** By id, so that a record's later version replaces one that is waiting. */
  private final Map<String, Incident> incidents = new ConcurrentHashMap<>();

  /** These go first, and have no limit: there are few, and other applications need each. */
  private final Queue<Quarantine> quarantines = new ConcurrentLinkedQueue<>();

  private final Drops dropped =
      new Drops("incident file(s), because too many wait for spark.gpuGuard.incidentDir");

  private volatile long writingSince = IDLE;
  private volatile long retryAt;
  private boolean warnedSlow;

  IncidentDirectory(String directory, Configuration hadoop) {
    this.directory = directory;
    this.hadoop = hadoop;
  }

  void write(Incident incident) {
    if (incidents.size() < MAX_UNWRITTEN || incidents.containsKey(incident.id)) {
      incidents.put(incident.id, incident);
    } else {
      dropped.add();
    }
    outbox.offer(this::flush);
  }

  void write(Quarantine record) {
    quarantines.add(record);
    outbox.offer(this::flush);
  }

  private void flush() {
    writingSince = Threads.now();
    if (unwritten() > 0) {
      writing.run(this::writeAll);
    }
    retryAt = Threads.now() + RETRY_MILLIS;
    writingSince = IDLE;
  }

  private void writeAll() throws IOException {
    try (RecordFiles files = new RecordFiles(directory, hadoop)) {
      writeQuarantines(files);
      incidents.forEach(
          (id, incident) -> {
            if (writing.run(() -> files.write(RecordFiles.Folder.INCIDENTS, id, incident))) {
              incidents.remove(id, incident);
            }
            writeQuarantines(files);
          });
    }
  }

  private void writeQuarantines(RecordFiles files) {
    quarantines.removeIf(record -> writing.run(() -> QuarantineStore.add(files, record)));
  }

  private int unwritten() {
    return incidents.size() + quarantines.size();
  }

  void tick() {
    if (!warnedSlow && Threads.now() - SLOW_MILLIS > writingSince) {
      warnedSlow = true;
      LOG.warn("spark.gpuGuard.incidentDir is slow: one write has taken over {} ms.", SLOW_MILLIS);
    } else if (unwritten() > 0 && writingSince == IDLE && Threads.now() >= retryAt) {
      outbox.offer(this::flush);
    }
  }

  void close(long deadline) {
    outbox.offer(this::flush);
    outbox.close(deadline);
    dropped.logTheTotal();
    if (unwritten() > 0) {
      LOG.warn("{} file(s) were never written to spark.gpuGuard.incidentDir.", unwritten());
    }
  }
}
