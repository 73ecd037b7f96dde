package io.gpuguard.record;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonProcessingException;
import java.io.CharConversionException;
import java.io.Closeable;
import java.io.File;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Objects;
import java.util.function.Consumer;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSError;
import org.apache.hadoop.fs.FileAlreadyExistsException;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.LocalFileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.fs.permission.FsAction;
import org.apache.hadoop.fs.permission.FsPermission;
import org.jspecify.annotations.Nullable;

/** The files of an incident directory, each of which holds one record. */
public final class RecordFiles implements Closeable {
  private static final long MAX_BYTES = 1 << 20;

  private static final int READ_BY_ALL = 0444;
  private static final int READ_AND_WRITE_BY_OWNER = 0600;
  private static final int READ_BY_GROUP = 0040;

  /** The directory's folders. Incidents lie in the directory itself. */
  public enum Folder {
    INCIDENTS("."),
    QUARANTINES("quarantines"),
    TRIALS("trials"),
    OPERATORS("operators");

    final String path;

    Folder(String path) {
      this.path = path;
    }
  }

  final FileSystem fs;
  final Path root;

  /** Its file system is its own. Hadoop's cached one is the job's too, to close or to give keys. */
  public RecordFiles(String directory, Configuration hadoop) throws IOException {
    root = new Path(directory);
    Configuration own = new Configuration(hadoop);
    String scheme =
        Objects.toString(root.toUri().getScheme(), FileSystem.getDefaultUri(own).getScheme());
    own.setBoolean("fs." + scheme + ".impl.disable.cache", true);
    fs = withoutChecksums(root.getFileSystem(own));
  }

  @Override
  public void close() throws IOException {
    fs.close();
  }

  /**
   * Returns a file system that writes no checksum files, and ignores those that a copied or growing
   * file has outdated.
   */
  public static FileSystem withoutChecksums(FileSystem fs) {
    return fs instanceof LocalFileSystem ? ((LocalFileSystem) fs).getRaw() : fs;
  }

  /** Null unless the file system is this machine's own. */
  public static @Nullable File local(FileSystem fs, Path path) {
    return fs instanceof RawLocalFileSystem ? ((RawLocalFileSystem) fs).pathToFile(path) : null;
  }

  public boolean exists() throws IOException {
    return fs.exists(root);
  }

  /** So that a mistyped directory is not taken for an empty one. */
  FileStatus requireDirectory() throws IOException {
    if (!exists()) {
      throw new FileNotFoundException(root + " does not exist");
    }
    return fs.getFileStatus(root);
  }

  /** Writes the file atomically, where the file system can rename. */
  public void write(Folder folder, String name, Stored record) throws IOException {
    Path file = new Path(created(folder), name.replaceAll("[^\\w.@-]", "_") + ".json");
    Path draft = new Path(file.getParent(), "." + file.getName() + ".tmp");
    try {
      try (OutputStream out = fs.create(draft)) {
        // The permissions are set before the file has anything in it.
        permit(draft, folder);
        out.write((Json.write(record) + "\n").getBytes(UTF_8));
      }

      // HDFS and S3 don't rename over a file.
      if (!renames(draft, file) && !(fs.delete(file, false) && renames(draft, file))) {
        throw new IOException("could not rename " + draft);
      }
    } catch (IOException | FSError e) {
      // A full local disk is an Error.
      fs.delete(draft, false);
      throw new IOException(
          "can't write " + file + ": " + ExceptionUtils.getRootCauseMessage(e), e);
    }
  }

  Path pathOf(Folder folder) {
    return new Path(root, folder.path);
  }

  /**
   * An incident quotes its job's exceptions and log lines. Only where jobs write to the directory
   * as "others" is its group known to be the operators, and not the other users of the cluster.
   */
  private int readersOfIncident(FileStatus directory, Path file) throws IOException {
    return Authority.isRestricted(directory)
            && directory.getPermission().getOtherAction().implies(FsAction.WRITE)
            && Objects.equals(directory.getGroup(), fs.getFileStatus(file).getGroup())
        ? READ_BY_GROUP
        : 0;
  }

  /** Null on an object store. Hadoop's local file system would start a process for each answer. */
  @Nullable String ownerOf(FileStatus file) throws IOException {
    // Their clients name the reader as every file's owner.
    if (fs.getUri().getScheme().matches("s3[an]?|gs|wasbs?")) {
      return null;
    }
    File local = local(fs, file.getPath());
    return local != null ? Files.getOwner(local.toPath()).getName() : file.getOwner();
  }

  private boolean renames(Path draft, Path file) throws IOException {
    try {
      return fs.rename(draft, file);
    } catch (FileAlreadyExistsException e) {
      return false;
    }
  }

  /**
   * Sets the permissions of a folder, or of a file in it. They follow from the incident directory's
   * own, whatever the writer's umask. A folder gets those unchanged, or the first user to need it
   * would shut out the rest.
   */
  private void permit(Path path, Folder folder) {
    try {
      FileStatus directory = fs.getFileStatus(root);
      int mode = directory.getPermission().toShort();
      if (!path.equals(pathOf(folder))) {
        int readers =
            folder == Folder.INCIDENTS ? readersOfIncident(directory, path) : mode & READ_BY_ALL;
        mode = READ_AND_WRITE_BY_OWNER | readers;
      }
      fs.setPermission(path, new FsPermission((short) mode));
    } catch (IOException | RuntimeException e) {
      // Another user was first and does the same, or this store has no permissions.
    }
  }

  private Path created(Folder folder) throws IOException {
    Path path = pathOf(folder);
    if (!fs.exists(path) && fs.mkdirs(path) && folder != Folder.INCIDENTS) {
      permit(path, folder);
    }
    return path;
  }

  /** Newest first. Empty for a folder that nobody has needed yet. */
  public FileStatus[] list(Folder folder) throws IOException {
    return list(pathOf(folder));
  }

  FileStatus[] list(Path folder) throws IOException {
    try {
      FileStatus[] all = fs.listStatus(folder, file -> !file.getName().startsWith("."));
      Arrays.sort(all, Comparator.comparingLong(FileStatus::getModificationTime).reversed());
      return all;
    } catch (FileNotFoundException e) {
      return new FileStatus[0];
    }
  }

  /** The records of the newest files. {@code unreadable} hears of each that can't be opened. */
  public List<Stored> readNewest(
      Folder folder, int maxFiles, Instant since, Consumer<Path> unreadable) throws IOException {
    FileStatus[] newest =
        Arrays.stream(list(folder))
            .filter(
                file ->
                    file.isFile()
                        && Instant.ofEpochMilli(file.getModificationTime()).isAfter(since))
            .limit(maxFiles)
            .toArray(FileStatus[]::new);
    List<Stored> records = new ArrayList<>();
    for (FileStatus file : newest) {
      try {
        Stored record = read(file);
        if (record != null) {
          records.add(record);
        }
      } catch (IOException anotherUsers) {
        unreadable.accept(file.getPath());
      }
    }
    return records;
  }

  /** Null if it is no record, or not one yet. A FIFO has no length, and is never opened. */
  public @Nullable Stored read(FileStatus file) throws IOException {
    if (file.isDirectory() || file.getLen() == 0 || file.getLen() > MAX_BYTES) {
      return null;
    }
    try (InputStream in = fs.open(file.getPath())) {
      return RecordParser.record(Json.MAPPER.readTree(in));
    } catch (JsonProcessingException | CharConversionException | RecordParser.Unusable e) {
      return null;
    } catch (FSError e) {
      throw new IOException(e);
    }
  }
}
