package io.gpuguard.driver.record;

import io.gpuguard.incident.Quarantine;
import io.gpuguard.incident.Stored;
import io.gpuguard.store.FleetMemory;
import io.gpuguard.store.RecordFiles;
import io.gpuguard.support.Optionally;
import io.gpuguard.support.Threads;
import org.apache.hadoop.conf.Configuration;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Writes each record to a file of its own, and keeps nobody waiting. */
final class IncidentDirectory {
  private static final Logger LOG = LoggerFactory.getLogger(IncidentDirectory.class);
  private static final long SLOW_MILLIS = 5000;
  private static final long IDLE = Long.MAX_VALUE;

  private final String directory;
  private final Configuration hadoop;
  private final Outbox outbox = new Outbox("incident-dir");
  private final Optionally writing;
  private volatile long writingSince = IDLE;
  private boolean warnedSlow;

  IncidentDirectory(String directory, Configuration hadoop) {
    this.directory = directory;
    this.hadoop = hadoop;
    writing =
        new Optionally(
            "can't write to spark.gpuGuard.incidentDir. Incidents still reach this log and the event log");
  }

  void write(String folder, String id, Stored record) {
    offer(() -> new RecordFiles(directory, hadoop).write(folder, id, record));
  }

  void share(Quarantine record) {
    offer(() -> FleetMemory.add(new RecordFiles(directory, hadoop), record));
  }

  private void offer(Optionally.Work write) {
    outbox.offer(
        () -> {
          writingSince = Threads.now();
          writing.run(write);
          writingSince = IDLE;
        });
  }

  void warnIfSlow() {
    if (!warnedSlow && Threads.now() - SLOW_MILLIS > writingSince) {
      warnedSlow = true;
      LOG.warn("spark.gpuGuard.incidentDir is slow: one write has taken over {} ms.", SLOW_MILLIS);
    }
  }

  void close(long deadline) {
    int unwritten = outbox.close(deadline);
    if (unwritten > 0) {
      LOG.warn("spark.gpuGuard.incidentDir was too slow: {} file(s) were not written.", unwritten);
    }
  }
}
