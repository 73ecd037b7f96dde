package io.gpuguard.record;

import static java.util.stream.Collectors.toSet;

import io.gpuguard.record.RecordFiles.Folder;
import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.apache.commons.io.FilenameUtils;
import org.apache.commons.lang3.ObjectUtils;
import org.apache.commons.lang3.StringUtils;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.jspecify.annotations.Nullable;

/**
 * The quarantines and releases in an incident directory. Reading changes nothing there. A file is
 * opened once, and only if its name and its time don't show that it is of no interest.
 */
public final class QuarantineStore {
  /**
   * The longest term of any quarantine that has an end, and so of a release that ends only such
   * quarantines.
   */
  public static final Duration MAX_TERM = Duration.ofDays(30);

  /** In the name of a file whose record has no end: a quarantine on evidence, or its release. */
  private static final String EVIDENCE = "@evidence@";

  private static final String COMPARISON = "@comparison@";

  /** Earlier releases kept operators' records here, in a folder for the last day of each. */
  private static final String EARLIER_FOLDER = "fleet";

  private final RecordFiles files;
  private final Duration longestComparison;
  private final Consumer<Path> unreadable;
  private final Set<String> hostsSeen = ConcurrentHashMap.newKeySet();
  private Map<String, Quarantine> readBefore = new HashMap<>();
  private Map<String, Quarantine> readNow = new ConcurrentHashMap<>();

  /** A quarantine by comparison is honoured for {@code longestComparison} at most. */
  public QuarantineStore(RecordFiles files, Duration longestComparison, Consumer<Path> unreadable) {
    this.files = files;
    this.longestComparison = ObjectUtils.min(longestComparison, MAX_TERM);
    this.unreadable = unreadable;
  }

  /** Stores an application's quarantine, or one that it would have imposed. */
  public static void add(RecordFiles files, Quarantine record) throws IOException {
    if (record.kind.equals(Quarantine.WOULD_QUARANTINE)) {
      files.write(Folder.TRIALS, record.id, record);
    } else {
      files.write(Folder.QUARANTINES, nameOf(record), record);
    }
  }

  static String nameOf(Quarantine record) {
    String basis =
        record.onSuspicion ? COMPARISON : record.lastsUntilReleased() ? EVIDENCE : "@timed@";
    return record.id + basis + StringUtils.left(record.host, 100);
  }

  public Ledger readAll(Instant now) throws IOException {
    Ledger operators = readOperators(now);
    List<Quarantine> all = new ArrayList<>(operators.records);
    applicationsRecords(operators, name -> true, now).forEach(all::add);
    return new Ledger(all);
  }

  /**
   * The newest quarantine in force on such a host that rests on evidence or was added by an
   * operator.
   */
  public Optional<Quarantine> findOn(Predicate<String> host, Instant now) throws IOException {
    Ledger ledger = readOperators(now);
    Predicate<String> mayMatter =
        name -> !name.contains(COMPARISON) && (!name.contains(EVIDENCE) || host.test(hostIn(name)));
    Predicate<Quarantine> matters =
        record -> host.test(record.host) && !record.onSuspicion && ledger.isInForce(record, now);
    Optional<Quarantine> added =
        ledger.inForce(now).stream().filter(matters).reduce((older, newer) -> newer);
    return added.isPresent()
        ? added
        : applicationsRecords(ledger, mayMatter, now).parallel().filter(matters).findFirst();
  }

  /** The hosts that the last reading came across, in records or in the names of files. */
  public Set<String> hostsSeen() {
    return hostsSeen;
  }

  private static String hostIn(String fileName) {
    return FilenameUtils.removeExtension(StringUtils.substringAfterLast(fileName, "@"));
  }

  /** Operators' records alone. Every reading begins with this. */
  public Ledger readOperators(Instant now) throws IOException {
    readBefore = readNow;
    readNow = new ConcurrentHashMap<>();
    hostsSeen.clear();
    FileStatus root = files.requireDirectory();
    List<FileStatus> found = new ArrayList<>();
    if (Authority.hasOperatorsFolder(files)) {
      Collections.addAll(found, files.list(Folder.OPERATORS));
    }
    if (!Authority.isRestricted(root)) {
      found.addAll(earlierOperatorsFiles(now));
    }
    Map<String, Quarantine> byId = new LinkedHashMap<>();
    found.stream()
        .filter(file -> file.isFile() && mayBeInForce(file, now))
        .map(file -> read(file, true))
        .filter(Objects::nonNull)
        .forEach(record -> byId.putIfAbsent(record.id, record));
    return new Ledger(byId.values());
  }

  private List<FileStatus> earlierOperatorsFiles(Instant now) throws IOException {
    List<FileStatus> found = new ArrayList<>();
    String today = now.atOffset(ZoneOffset.UTC).toLocalDate().toString();
    for (FileStatus day : files.list(new Path(files.root, EARLIER_FOLDER))) {
      if (day.isDirectory() && day.getPath().getName().compareTo(today) >= 0) {
        Collections.addAll(found, files.list(day.getPath()));
      }
    }
    found.removeIf(file -> !file.getPath().getName().startsWith("operator-"));
    return found;
  }

  /** Newest first, and read only as the stream is used. */
  private Stream<Quarantine> applicationsRecords(
      Ledger operators, Predicate<String> wanted, Instant now) throws IOException {
    // Earlier releases wrote an operator's quarantine to this folder too.
    Set<String> operatorsIds = operators.records.stream().map(record -> record.id).collect(toSet());
    List<FileStatus> found = new ArrayList<>();
    for (FileStatus file : files.list(Folder.QUARANTINES)) {
      String name = file.getPath().getName();
      if (name.contains("@")) {
        hostsSeen.add(hostIn(name));
      }
      if (wanted.test(name)
          && mayBeInForce(file, now)
          && !operators.releasedIds().contains(StringUtils.substringBefore(name, "@"))) {
        found.add(file);
      }
    }
    return found.stream()
        .map(file -> read(file, false))
        .filter(
            record ->
                record != null
                    && record.kind.equals(Quarantine.QUARANTINE)
                    && !operatorsIds.contains(record.id));
  }

  private boolean mayBeInForce(FileStatus file, Instant now) {
    String name = file.getPath().getName();
    Duration term = name.contains(COMPARISON) ? longestComparison : MAX_TERM;
    return name.contains(EVIDENCE) || file.getModificationTime() > now.minus(term).toEpochMilli();
  }

  private @Nullable Quarantine read(FileStatus file, boolean byOperator) {
    String version = file.getPath() + " " + file.getModificationTime();
    Quarantine record =
        readBefore.containsKey(version) ? readBefore.get(version) : open(file, byOperator);
    if (record == null) {
      unreadable.accept(file.getPath());
    } else {
      readNow.put(version, record);
      hostsSeen.add(record.host);
    }
    return record;
  }

  /**
   * A term runs from no later than the store says that the file was written, whatever its writer's
   * clock said.
   */
  private @Nullable Quarantine open(FileStatus file, boolean byOperator) {
    try {
      Stored stored = files.read(file);
      if (!(stored instanceof Quarantine)) {
        return null;
      }
      Quarantine record = (Quarantine) stored;
      record.writtenBy = files.ownerOf(file);
      record.byOperator = byOperator ? true : null;
      Instant from =
          ObjectUtils.min(record.from(), Instant.ofEpochMilli(file.getModificationTime()));
      if (!record.lastsUntilReleased() || !file.getPath().getName().contains(EVIDENCE)) {
        Duration term = Duration.between(record.from(), record.end());
        record.until =
            from.plus(ObjectUtils.min(term, record.onSuspicion ? longestComparison : MAX_TERM))
                .toString();
      }
      record.time = from.toString();
      return record;
    } catch (IOException e) {
      return null;
    }
  }
}
