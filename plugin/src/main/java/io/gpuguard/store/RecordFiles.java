package io.gpuguard.store;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonProcessingException;
import io.gpuguard.incident.Json;
import io.gpuguard.incident.Reading;
import io.gpuguard.incident.Stored;
import java.io.CharConversionException;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.LocalFileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.jspecify.annotations.Nullable;

/** The files of an incident directory, each of which holds one record. */
public final class RecordFiles {
  public static final String INCIDENTS = ".";
  public static final String QUARANTINES = "quarantines";

  private static final long MAX_BYTES = 1 << 20;

  final FileSystem fs;
  final Path root;

  public RecordFiles(String directory, Configuration hadoop) throws IOException {
    root = new Path(directory);
    fs = withoutChecksums(root.getFileSystem(hadoop));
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
    String name = id.replaceAll("[^\\w.-]", "_") + ".json";
    Path file = new Path(created(new Path(root, folder)), name);
    Path draft = new Path(file.getParent(), "." + name + ".tmp");
    try {
      try (OutputStream out = fs.create(draft)) {
        out.write((Json.write(record) + "\n").getBytes(UTF_8));
      }
      // HDFS and S3 don't rename over a file.
      if (!fs.rename(draft, file) && !(fs.delete(file, false) && fs.rename(draft, file))) {
        throw new IOException("could not rename " + draft);
      }
    } catch (IOException e) {
      fs.delete(draft, false);
      throw e;
    }
  }

  /** With the root's permissions, or the first user to need a folder would shut out the rest. */
  Path created(Path folder) throws IOException {
    if (fs.exists(folder)) {
      return folder;
    } else if (folder.depth() <= root.depth()) {
      fs.mkdirs(folder);
      return folder;
    }
    created(folder.getParent());
    // Not the parent's, which another writer may have made and not yet opened up.
    FsPermission roots = fs.getFileStatus(root).getPermission();
    if (fs.mkdirs(folder)) {
      try {
        fs.setPermission(folder, roots);
      } catch (IOException anotherUserWasFirst) {
        // And does the same.
      }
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
    }
  }
}
