package io.gpuguard.store;

import io.gpuguard.incident.Ledger;
import io.gpuguard.incident.Quarantine;
import io.gpuguard.incident.Stored;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.commons.lang3.ObjectUtils;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.jspecify.annotations.Nullable;

/**
 * What applications and operators tell each other through an incident directory. A record lies in
 * the folder of the last day on which it matters, so old ones are never even listed.
 */
public final class FleetMemory {
  public static final Duration MAX_TERM = Duration.ofDays(30);

  private static final String FOLDER = "fleet";

  /** Written by whoever last copied from {@code quarantines/}. Earlier releases add a suffix. */
  private static final String COPIED = "_copied";

  private static final long COPY_MILLIS = 60_000;

  private final RecordFiles files;
  private final Consumer<Path> unreadable;
  private Map<String, Quarantine> lastRead = new HashMap<>();
  private long lastCopied;
  private final List<Quarantine> uncopied = new ArrayList<>();

  public FleetMemory(RecordFiles files, Consumer<Path> unreadable) {
    this.files = files;
    this.unreadable = unreadable;
  }

  public static void add(RecordFiles files, Quarantine record) throws IOException {
    Duration term = ObjectUtils.min(Duration.between(record.from(), record.end()), MAX_TERM);
    // A suspicion counts toward a quarantine that begins as late as the suspicion ends.
    Duration matters = term.multipliedBy(record.kind.equals(Quarantine.SUSPICION) ? 2 : 1);
    files.write(folder(record.from().plus(matters)), record.id, record);
  }

  private static String folder(Instant day) {
    return FOLDER + "/" + day.atOffset(ZoneOffset.UTC).toLocalDate();
  }

  /** Each record's end is as this reader will honour it. Reads only the files that are new. */
  public Ledger look(Instant now) throws IOException {
    if (!files.exists()) {
      throw new FileNotFoundException(files.root + " does not exist");
    }
    boolean copyIsDue = Math.abs(now.toEpochMilli() - lastCopied) >= COPY_MILLIS;
    Map<String, Quarantine> read = new HashMap<>();
    for (FileStatus day : files.list(FOLDER)) {
      String folder = FOLDER + "/" + day.getPath().getName();
      copyIsDue &=
          !day.getPath().getName().equals(COPIED)
              || Math.abs(now.toEpochMilli() - day.getModificationTime()) >= COPY_MILLIS;
      if (folder.compareTo(folder(now)) >= 0 && day.isDirectory()) {
        for (FileStatus file : files.list(folder)) {
          String name = file.getPath().getName();

          String version = file.getPath() + " " + file.getModificationTime();
          Quarantine record =
              name.startsWith(COPIED) || lastRead.containsKey(version)
                  ? lastRead.get(version)
                  : read(file);
          if (record != null) {
            read.put(version, record);
          }
        }
      }
    }
    lastRead = read;
    List<Quarantine> records = new ArrayList<>(read.values());
    if (copyIsDue) {
      copyQuarantines(new Ledger(records), now);
    }
    records.addAll(uncopied);
    return new Ledger(records);
  }

  /**
   * An earlier release's application writes only to one flat folder, unless it shares. Each minute,
   * one reader lists that for everyone.
   */
  private void copyQuarantines(Ledger known, Instant now) throws IOException {
    FileStatus[] flat = files.list(RecordFiles.QUARANTINES);
    uncopied.clear();
    for (FileStatus file : flat) {
      Quarantine record = mayBeInForce(file, now) ? read(file) : null;
      if (record != null && record.end().isAfter(now) && !known.has(record.id)) {
        uncopied.add(record);
      }
    }
    lastCopied = now.toEpochMilli();
    try {
      for (Quarantine record : uncopied) {
        add(files, record);
      }
      if (flat.length > 0) {
        files.write(FOLDER, COPIED, "");
      }
    } catch (IOException mayOnlyRead) {
      // This reader honours them all the same.
    }
  }

  private static boolean mayBeInForce(FileStatus file, Instant now) {
    return file.getModificationTime() > now.minus(MAX_TERM).toEpochMilli();
  }

  /** A term runs from no later than the store says that it was written, whatever its writer did. */
  private @Nullable Quarantine read(FileStatus file) {
    Stored stored;
    try {
      stored = files.read(file);
    } catch (IOException e) {
      stored = null;
    }
    if (!(stored instanceof Quarantine)) {
      unreadable.accept(file.getPath());
      return null;
    }
    Quarantine record = (Quarantine) stored;
    Instant from = ObjectUtils.min(record.from(), Instant.ofEpochMilli(file.getModificationTime()));
    Duration term = ObjectUtils.min(Duration.between(record.from(), record.end()), MAX_TERM);
    Quarantine honoured = record.as(record.kind, record.id, from.plus(term));
    honoured.time = from.toString();
    return honoured;
  }
}
