package io.gpuguard.cli;

import io.gpuguard.record.Authority;
import io.gpuguard.record.RecordFiles;
import io.gpuguard.record.RecordParser;
import io.gpuguard.spark.EventLogs;
import java.io.BufferedInputStream;
import java.io.EOFException;
import java.io.File;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.io.PushbackInputStream;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.LongConsumer;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipException;
import java.util.zip.ZipInputStream;
import org.apache.commons.io.FilenameUtils;
import org.apache.commons.io.IOUtils;
import org.apache.commons.io.input.CloseShieldInputStream;
import org.apache.commons.io.input.ProxyInputStream;
import org.apache.commons.lang3.StringUtils;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.GlobExpander;
import org.apache.hadoop.fs.GlobFilter;
import org.apache.hadoop.fs.Path;
import org.xerial.snappy.SnappyError;

/** Walks the paths that the user named, on any Hadoop file system. */
final class Sources {
  private static final String STATUS = "appstatus_";
  private static final byte[] ZIP = {'P', 'K', 3, 4};

  private final Set<String> visited = new HashSet<>();
  private final EventLogs logs = new EventLogs();
  private final Findings findings;
  private final LongConsumer progress;

  /** {@code progress} hears of each run of bytes read. */
  Sources(Findings findings, LongConsumer progress) {
    this.findings = findings;
    this.progress = progress;
  }

  /** Throws with a message for the user. */
  void read(List<String> names) throws IOException {
    for (String name : inOrder(names.stream())) {
      try {
        read(new Path(name));
      } catch (FileNotFoundException e) {
        throw new IOException(name + ": no such file or directory, or no right to read it", e);
      } catch (IOException | IllegalArgumentException e) {
        throw new IOException(name + ": " + e.getMessage(), e);
      }
    }
  }

  private void read(Path path) throws IOException {
    FileSystem fs = RecordFiles.withoutChecksums(path.getFileSystem(logs.hadoop));
    int skipped = findings.skipped();
    boolean any;
    // A file may have a glob's characters in its name.
    if (!fs.exists(path)) {
      List<FileStatus> matches = new ArrayList<>();
      for (String alternative : GlobExpander.expand(fs.makeQualified(path).toString())) {
        matches.addAll(glob(fs, new Path(alternative)));
      }
      if (matches.isEmpty()) {
        throw new FileNotFoundException();
      }
      any = each(fs, matches.stream());
    } else if (fs.getFileStatus(path).isDirectory()) {
      any = directory(fs, path);
    } else if (path.getName().startsWith(STATUS) || file(fs, path)) {
      any = true;
    } else {
      throw new IOException("not an incident file or a Spark event log");
    }
    if (!any && findings.skipped() > skipped) {
      throw new IOException("holds no incident file or Spark event log that can be read");
    }
  }

  /** Hadoop's own globbing fails in a folder where any name has a colon. */
  private static List<FileStatus> glob(FileSystem fs, Path pattern) throws IOException {
    List<FileStatus> found = new ArrayList<>();
    if (fs.exists(pattern)) {
      found.add(fs.getFileStatus(pattern));
    } else if (pattern.getParent() != null) {
      for (FileStatus parent : glob(fs, pattern.getParent())) {
        if (parent.isDirectory()) {
          Collections.addAll(
              found, fs.listStatus(parent.getPath(), new GlobFilter(pattern.getName())));
        }
      }
    }
    return found;
  }

  /**
   * The files of a rolling log come in the order of their numbers or dates, and an undated one
   * last.
   */
  private static List<String> inOrder(Stream<String> names) {
    return names
        .sorted(
            Comparator.comparing((String name) -> StringUtils.substringBeforeLast(name, "/"))
                .thenComparing(name -> name.endsWith("/eventlog"))
                .thenComparing(String::length)
                .thenComparing(Comparator.naturalOrder()))
        .collect(Collectors.toList());
  }

  /**
   * Returns whether it read any. An entry that compaction has copied is one record all the same.
   */
  private boolean directory(FileSystem fs, Path directory) throws IOException {
    File local = RecordFiles.local(fs, directory);
    // Links can lead back to where they are.
    if (local != null && !visited.add(local.getCanonicalPath())) {
      return true;
    }
    FileStatus own = fs.getFileStatus(directory);
    if (!findings.readingOperatorsFiles || !Authority.isRestricted(own)) {
      return each(fs, Arrays.stream(fs.listStatus(directory)));
    }
    // A job's user can put a release anywhere here but in the operators' folder.
    Predicate<FileStatus> isOperators = entry -> Authority.isOperators(own, entry);
    boolean any = each(fs, Arrays.stream(fs.listStatus(directory)).filter(isOperators));
    findings.readingOperatorsFiles = false;
    try {
      any |= each(fs, Arrays.stream(fs.listStatus(directory)).filter(isOperators.negate()));
    } finally {
      findings.readingOperatorsFiles = true;
    }
    return any;
  }

  private boolean each(FileSystem fs, Stream<FileStatus> found) {
    boolean any = false;
    // Names alone, because a hundred thousand statuses would fill a small heap.
    for (String name :
        inOrder(
            found
                .filter(child -> !isBookkeeping(child.getPath().getName()))
                .map(child -> child.getPath() + (child.isDirectory() ? "/" : "")))) {
      Path child = new Path(name);
      File local = RecordFiles.local(fs, child);
      try {
        if (name.endsWith("/")) {
          any |= directory(fs, child);
        } else if ((local == null || local.isFile()) && file(fs, child)) {
          // Opening a FIFO would wait for a writer.
          any = true;
        } else {
          findings.skip(Findings.NOT_A_LOG, name);
        }
      } catch (IOException e) {
        // Another user's log, say, or one that was renamed as its application ended.
        findings.skip("unreadable", name);
      }
    }
    return any;
  }

  private static boolean isBookkeeping(String name) {
    return name.startsWith(".") || name.startsWith("_") || name.startsWith(STATUS);
  }

  /** Returns false if it is no log at all. */
  private boolean file(FileSystem fs, Path file) throws IOException {
    try (PushbackInputStream in = new PushbackInputStream(fs.open(file), ZIP.length)) {
      byte[] first = new byte[ZIP.length];
      in.unread(first, 0, IOUtils.read(in, first));
      return Arrays.equals(first, ZIP) ? zip(fs, file) : stream(in, file.toString());
    }
  }

  /**
   * As the History Server's download gives. A zip can be read only in its own order, and only the
   * oldest file of a log that Databricks has rolled says whose the log is, so that takes more
   * passes.
   */
  private boolean zip(FileSystem fs, Path file) throws IOException {
    Set<String> rolled = new HashSet<>();
    boolean any =
        entries(
            fs,
            file,
            name -> !(EventLogReader.isRenamed(name) && rolled.add(name)),
            () -> findings.skip(RecordParser.DAMAGED, file.toString()));
    Map<String, String> oldest = new HashMap<>();
    inOrder(rolled.stream())
        .forEach(name -> oldest.putIfAbsent(FilenameUtils.getFullPath(name), name));
    rolled.removeAll(oldest.values());
    any |= !oldest.isEmpty() && entries(fs, file, oldest::containsValue, () -> {});
    any |= !rolled.isEmpty() && entries(fs, file, rolled::contains, () -> {});
    return any;
  }

  @SuppressWarnings("deprecation") // Its replacement is newer than Spark 3.3.
  private boolean entries(FileSystem fs, Path file, Predicate<String> isWanted, Runnable ifDamaged)
      throws IOException {
    boolean any = false;
    try (ZipInputStream zip = new ZipInputStream(new BufferedInputStream(fs.open(file)))) {
      for (ZipEntry entry = zip.getNextEntry(); entry != null; entry = zip.getNextEntry()) {
        String name = file + "/" + entry.getName();
        if (entry.isDirectory()
            || isBookkeeping(StringUtils.substringAfterLast(name, "/"))
            || !isWanted.test(name)) {
          continue;
        }
        if (stream(new CloseShieldInputStream(zip), name)) {
          any = true;
        } else {
          findings.skip(Findings.NOT_A_LOG, name);
        }
      }
    } catch (ZipException | EOFException | IllegalArgumentException e) {
      ifDamaged.run();
    }
    return any;
  }

  private boolean stream(InputStream raw, String name) throws IOException {
    try (Tolerant in = new Tolerant(raw, name)) {
      int skippedBefore = findings.skipped();
      boolean isLog = RecordScanner.scan(in, name, findings);
      if (isLog && in.broke && findings.skipped() == skippedBefore) {
        findings.skip(RecordParser.DAMAGED, name);
      }
      return isLog;
    }
  }

  /** Ends where the stream breaks, as a compressed log does that is still being written. */
  private final class Tolerant extends ProxyInputStream {
    boolean broke;

    Tolerant(InputStream raw, String name) {
      super(raw);
      try {
        in = logs.decompress(name, raw);
      } catch (IOException | RuntimeException | LinkageError | SnappyError notOfThatCodec) {
        broke = true;
      }
    }

    @Override
    public int read(byte[] target, int offset, int length) {
      try {
        int n = broke ? -1 : in.read(target, offset, length);
        progress.accept(Math.max(n, 0));
        return n;
      } catch (IOException | RuntimeException | SnappyError e) {
        broke = true;
        return -1;
      }
    }

    @Override
    public int available() {
      return 0;
    }
  }
}
