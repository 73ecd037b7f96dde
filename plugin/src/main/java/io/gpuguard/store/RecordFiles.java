package io.gpuguard.store;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonProcessingException;
import io.gpuguard.incident.Json;
import io.gpuguard.incident.Reading;
import io.gpuguard.incident.Stored;
import java.io.CharConversionException;
import java.io.Closeable;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.Objects;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSError;
import org.apache.hadoop.fs.FileAlreadyExistsException;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.LocalFileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.jspecify.annotations.Nullable;

/** The files of an incident directory, each of which holds one record. */
public final class RecordFiles implements Closeable {
  public static final String INCIDENTS = ".";
  public static final String QUARANTINES = "quarantines";

  private static final long MAX_BYTES = 1 << 20;
  private static final int ALL = 01777;
  private static final int READ_BY_ALL = 0444;
  private static final int WRITE_BY_OWNER = 0600;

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

  /** It leaves no checksum files about, and minds none that a copied or growing file outdates. */
  public static FileSystem withoutChecksums(FileSystem fs) {
    return fs instanceof LocalFileSystem ? ((LocalFileSystem) fs).getRaw() : fs;
  }

  public boolean exists() throws IOException {
    return fs.exists(root);
  }

  /** Whole or not at all, where the store can rename. */
  public void write(String folder, String id, Stored record) throws IOException {
    write(folder, id.replaceAll("[^\\w.-]", "_") + ".json", Json.write(record) + "\n");
  }

  void write(String folder, String name, String text) throws IOException {
    Path file = new Path(created(new Path(root, folder)), name);
    Path draft = new Path(file.getParent(), "." + name + ".tmp");
    try {
      try (OutputStream out = fs.create(draft)) {
        out.write(text.getBytes(UTF_8));
      }
      permit(draft, READ_BY_ALL, WRITE_BY_OWNER);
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

  private boolean renames(Path draft, Path file) throws IOException {
    try {
      return fs.rename(draft, file);
    } catch (FileAlreadyExistsException e) {
      return false;
    }
  }

  /** Gives it these of the root's permissions, and some more, whatever the writer's umask. */
  private void permit(Path path, int ofTheRoots, int more) {
    try {
      fs.setPermission(
          path,
          new FsPermission(
              (short) ((fs.getFileStatus(root).getPermission().toShort() & ofTheRoots) | more)));
    } catch (IOException | RuntimeException e) {
      // Another user was first and does the same, or this store has no permissions.
    }
  }

  /** With the root's permissions, or the first user to need a folder would shut out the rest. */
  private Path created(Path folder) throws IOException {
    if (fs.exists(folder)) {
      return folder;
    } else if (folder.depth() <= root.depth()) {
      fs.mkdirs(folder);
      return folder;
    }
    created(folder.getParent());
    if (fs.mkdirs(folder)) {
      permit(folder, ALL, 0);
    }
    return folder;
  }

  /** Empty for a folder that nobody has needed yet. */
  public FileStatus[] list(String folder) throws IOException {
    try {
      return fs.listStatus(new Path(root, folder), file -> !file.getName().startsWith("."));
    } catch (FileNotFoundException e) {
      return new FileStatus[0];
    }
  }

  /** Null if it is no record, or not one yet. A FIFO has no length, and is never opened. */
  public @Nullable Stored read(FileStatus file) throws IOException {
    if (file.isDirectory() || file.getLen() == 0 || file.getLen() > MAX_BYTES) {
      return null;
    }
    try (InputStream in = fs.open(file.getPath())) {
      return Reading.record(Json.MAPPER.readTree(in));
    } catch (JsonProcessingException | CharConversionException | Reading.Unusable e) {
      return null;
    } catch (FSError e) {
      throw new IOException(e);
    }
  }
}
