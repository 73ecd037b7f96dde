package io.gpuguard.driver;

import com.codahale.metrics.Counter;
import com.codahale.metrics.MetricRegistry;
import io.gpuguard.event.GpuDrainEvent;
import io.gpuguard.event.GpuIncidentEvent;
import io.gpuguard.event.GpuQuarantineEvent;
import io.gpuguard.event.GpuTrialEvent;
import io.gpuguard.event.GpuWouldQuarantineEvent;
import io.gpuguard.record.Aftermath;
import io.gpuguard.record.Drain;
import io.gpuguard.record.Incident;
import io.gpuguard.record.Quarantine;
import io.gpuguard.record.RootCauses;
import io.gpuguard.record.Summary;
import io.gpuguard.record.Text;
import io.gpuguard.spark.ListenerBus;
import io.gpuguard.support.Latest;
import java.time.Duration;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Sends incidents and quarantines to the log, the listener bus and the incident directory. Does no
 * I/O on the caller's thread.
 */
final class Records {
  private static final Logger LOG = LoggerFactory.getLogger(Records.class);
  static final long CLOSE_MILLIS = 10_000;

  private final ListenerBus bus;
  private final @Nullable IncidentDirectory directory;
  private final Outbox log = new Outbox("log", 1000);
  private final Drops droppedLines = new Drops("log message(s), because too many wait for the log");

  /** The latest version of each incident's file, to which a drain and an aftermath both add. */
  private final Map<String, Incident> stored = Latest.map(1000);

  private final RootCauses roots = new RootCauses();
  private final Counter incidents;
  private final Counter quarantines;
  private final Counter mapOutputsSaved;
  private final Counter cachedBlocksSaved;
  private final Counter bytesSaved;
  private long numbered;
  private boolean closed;

  Records(String incidentDir, Configuration hadoop, ListenerBus bus, MetricRegistry metrics) {

    this.bus = bus;
    directory = incidentDir.isEmpty() ? null : new IncidentDirectory(incidentDir, hadoop);
    incidents = metrics.counter("incidents");
    quarantines = metrics.counter("quarantines");
    mapOutputsSaved = metrics.counter("drain.mapOutputs");
    cachedBlocksSaved = metrics.counter("drain.cachedBlocks");
    bytesSaved = metrics.counter("drain.bytes");
  }

  /** Returns false if it is too late, or there are too many at once, to log this one. */
  boolean add(Incident incident, String summary) {
    if (closed) {
      return false;
    }
    incidents.inc();
    roots.add(new RootCauses.Brief(incident));
    bus.post(new GpuIncidentEvent(incident));
    store(incident);
    return log(() -> LOG.error("GPU incident: {}", summary));
  }

  /** Replaces the incident's file. An event can't be replaced, so a second one follows. */
  void addDrain(Incident incident, Drain drain) {
    mapOutputsSaved.inc(drain.mapOutputsSaved);
    cachedBlocksSaved.inc(drain.cachedBlocksSaved);
    bytesSaved.inc(drain.bytes);
    bus.post(new GpuDrainEvent(incident.id, drain));
    store(stored.getOrDefault(incident.id, incident).drained(drain));
    warn("Executor " + incident.executorId + ", incident " + incident.id + ": " + drain.summary());
  }

  /**
   * Replaces the incident's file. Outside a trial, Spark's own events tell an event log as much.
   */
  void addAftermath(Incident incident, Aftermath aftermath) {
    if (incident.wasATrial()) {
      bus.post(new GpuTrialEvent(incident.id, aftermath));
    }
    store(stored.getOrDefault(incident.id, incident).followedBy(aftermath));
  }

  private void store(Incident incident) {
    if (directory != null) {
      stored.put(incident.id, incident);
      directory.write(incident);
    }
  }

  /** The term is in milliseconds, and null for a quarantine that lasts until it is released. */
  void addQuarantine(Quarantine record, @Nullable Long term) {
    boolean real = record.kind.equals(Quarantine.QUARANTINE);
    record.applicationId = bus.applicationId();
    record.stamp(
        record.applicationId + "-q" + ++numbered, term == null ? null : Duration.ofMillis(term));
    quarantines.inc(real ? 1 : 0);
    bus.post(real ? new GpuQuarantineEvent(record) : new GpuWouldQuarantineEvent(record));
    if (directory != null) {
      directory.write(record);
    }
    warn(
        record.summary()
            + (real && term == null && directory == null
                ? " With no spark.gpuGuard.incidentDir, the quarantine ends with this application."
                : ""));
  }

  void warn(String message) {
    log(() -> LOG.warn("{}", message));
  }

  private boolean log(Runnable line) {
    boolean isQueued = log.offer(line);
    if (!isQueued) {
      droppedLines.add();
    }
    return isQueued;
  }

  void tick() {
    if (directory != null) {
      directory.tick();
    }
  }

  void close(String closingAdvice, long deadline) {
    closed = true;

    log.close(deadline);
    droppedLines.logTheTotal();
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
                  + closingAdvice,
              Summary.MAX_BYTES));
    }
    if (directory != null) {
      directory.close(deadline);
    }
  }
}
