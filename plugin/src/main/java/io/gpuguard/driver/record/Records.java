package io.gpuguard.driver.record;

import com.codahale.metrics.Counter;
import com.codahale.metrics.MetricRegistry;
import io.gpuguard.event.GpuDrainEvent;
import io.gpuguard.event.GpuIncidentEvent;
import io.gpuguard.event.GpuQuarantineEvent;
import io.gpuguard.event.GpuTrialEvent;
import io.gpuguard.event.GpuWouldQuarantineEvent;
import io.gpuguard.incident.Aftermath;
import io.gpuguard.incident.Drain;
import io.gpuguard.incident.Incident;
import io.gpuguard.incident.Quarantine;
import io.gpuguard.incident.Roots;
import io.gpuguard.incident.Summary;
import io.gpuguard.incident.Text;
import io.gpuguard.store.RecordFiles;
import io.gpuguard.support.Threads;
import java.time.Duration;
import org.apache.hadoop.conf.Configuration;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Sends incidents and quarantines everywhere that they go. Does no I/O on the caller's thread. */
public final class Records {
  private static final Logger LOG = LoggerFactory.getLogger(Records.class);
  private static final long CLOSE_MILLIS = 10_000;

  private final Announcer announcer;
  private final @Nullable IncidentDirectory directory;
  private final Outbox log = new Outbox("log");
  private final Roots roots = new Roots();
  private final Counter incidents;
  private final Counter quarantines;
  private final Counter mapOutputsSaved;
  private final Counter cachedBlocksSaved;
  private final Counter bytesSaved;
  private long numbered;
  private boolean closed;

  public Records(
      String incidentDir, Configuration hadoop, Announcer announcer, MetricRegistry metrics) {

    this.announcer = announcer;
    directory = incidentDir.isEmpty() ? null : new IncidentDirectory(incidentDir, hadoop);
    incidents = metrics.counter("incidents");
    quarantines = metrics.counter("quarantines");
    mapOutputsSaved = metrics.counter("drain.mapOutputs");
    cachedBlocksSaved = metrics.counter("drain.cachedBlocks");
    bytesSaved = metrics.counter("drain.bytes");
  }

  /** Returns false if it is too late, or there are too many at once, to log this one. */
  public synchronized boolean add(Incident incident, String summary) {
    if (closed) {
      return false;
    }
    incidents.inc();
    roots.add(new Roots.Brief(incident));
    announcer.post(new GpuIncidentEvent(incident));
    if (directory != null) {
      directory.write(RecordFiles.Folder.INCIDENTS, incident.id, incident);
    }
    return log.offer(() -> LOG.error("GPU incident: {}", summary));
  }

  /** Replaces the incident's file. An event can't be replaced, so a second one follows. */
  public synchronized void addDrain(Incident incident, Drain drain) {
    mapOutputsSaved.inc(drain.mapOutputsSaved);
    cachedBlocksSaved.inc(drain.cachedBlocksSaved);
    bytesSaved.inc(drain.bytes);
    announcer.post(new GpuDrainEvent(incident.id, drain));
    if (directory != null) {
      directory.write(RecordFiles.Folder.INCIDENTS, incident.id, incident);
    }
    warn("Executor " + incident.executorId + ", incident " + incident.id + ": " + drain.summary());
  }

  /** Replaces the file of an incident in a trial, and posts what has followed it so far. */
  public synchronized void addAftermath(Incident incident, Aftermath aftermath) {
    announcer.post(new GpuTrialEvent(incident.id, aftermath));
    if (directory != null) {
      directory.write(RecordFiles.Folder.INCIDENTS, incident.id, incident.followedBy(aftermath));
    }
  }

  /** The term is in milliseconds, and null for a quarantine that lasts until it is released. */
  public synchronized void addQuarantine(Quarantine record, @Nullable Long term) {
    boolean real = record.kind.equals(Quarantine.QUARANTINE);
    record.applicationId = announcer.applicationId();
    record.stamp(
        record.applicationId + "-q" + ++numbered, term == null ? null : Duration.ofMillis(term));
    quarantines.inc(real ? 1 : 0);
    announcer.post(real ? new GpuQuarantineEvent(record) : new GpuWouldQuarantineEvent(record));
    if (directory != null && real) {
      directory.share(record);
    } else if (directory != null) {
      directory.write(RecordFiles.Folder.TRIALS, record.id, record);
    }
    warn(
        record.summary()
            + (real && term == null && directory == null
                ? " With no spark.gpuGuard.incidentDir, the quarantine ends with this application."
                : ""));
  }

  public void warn(String message) {
    log.offer(() -> LOG.warn("{}", message));
  }

  public void tick() {
    if (directory != null) {
      directory.tick();
    }
  }

  public void close(String postscript) {
    synchronized (this) {
      if (closed) {
        return;
      }
      closed = true;
    }
    long deadline = Threads.now() + CLOSE_MILLIS;
    log.close(deadline);
    if (incidents.getCount() > 0) {
      LOG.warn(
          "{}",
          Text.block(
              "spark-gpu-guard saw "
                  + incidents.getCount()
                  + " GPU incident(s) and "
                  + quarantines.getCount()
                  + " quarantine(s) in this application:"
                  + roots
                  + postscript,
              Summary.MAX_BYTES));
    }
    if (directory != null) {
      directory.close(deadline);
    }
  }
}
