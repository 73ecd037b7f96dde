package io.gpuguard.driver.record;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.gpuguard.incident.Json;
import io.gpuguard.incident.Stored;
import io.gpuguard.support.Optionally;
import io.gpuguard.support.Threads;
import java.io.IOException;
import java.io.OutputStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.LocalFileSystem;
import org.apache.hadoop.fs.Path;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Writes each record to a file of its own, whole or not at all, and keeps nobody waiting. */
final class IncidentDirectory {
  private static final Logger LOG = LoggerFactory.getLogger(IncidentDirectory.class);
  private static final long SLOW_MILLIS = 5000;
  private static final long IDLE = Long.MAX_VALUE;

  private final Path directory;
  private final Configuration hadoop;
  private final Outbox outbox = new Outbox("incident-dir");
  private final Optionally writing;
  private volatile long writingSince = IDLE;
  private boolean warnedSlow;

  IncidentDirectory(String directory, Configuration hadoop) {
    this.directory = new Path(directory);
    this.hadoop = hadoop;
    writing =
        new Optionally(
            "can't write to spark.gpuGuard.incidentDir. Incidents still reach this log and the event log");
  }

  /** The folder is "." or a child of the directory. */
  void write(String folder, String id, Stored record) {
    outbox.offer(
        () -> {
          writingSince = Threads.now();
          writing.run(
              () ->
                  writeNow(
                      new Path(directory, folder),
                      id.replaceAll("[^\\w.-]", "_") + ".json",
                      record));
          writingSince = IDLE;
        });
  }

  private void writeNow(Path folder, String name, Stored record) throws IOException {
    FileSystem fs = folder.getFileSystem(hadoop);
    if (fs instanceof LocalFileSystem) {
      // Leaves no checksum files about.
      fs = ((LocalFileSystem) fs).getRaw();
    }
    Path draft = new Path(folder, "." + name + ".tmp");
    try {
      try (OutputStream out = fs.create(draft)) {
        out.write((Json.write(record) + "\n").getBytes(UTF_8));
      }
      // HDFS and S3 don't rename over a file.
      Path file = new Path(folder, name);
      if (!fs.rename(draft, file) && !(fs.delete(file, false) && fs.rename(draft, file))) {
        throw new IOException("could not rename " + draft);
      }
    } catch (IOException e) {
      fs.delete(draft, false);
      throw e;
    }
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
