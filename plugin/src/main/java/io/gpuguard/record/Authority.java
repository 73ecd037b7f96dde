package io.gpuguard.record;

import io.gpuguard.record.RecordFiles.Folder;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.time.Instant;
import java.util.Arrays;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;

/**
 * Who is an operator, which the file system's permissions decide. In a directory with the sticky
 * bit, it is whoever can write to an {@code operators} folder that belongs to the directory's
 * owner. Without that bit any writer can delete any record, so every writer counts as an operator.
 */
public final class Authority {
  private static final short ALL_MAY_ADD = 01777;
  private static final short SET_GROUP_ID = 02000;
  private static final short GROUP_MAY_WRITE = 0775;
  private static final short ALL_MAY_READ = 0644;
  private static final short GROUP_MAY_READ = 0640;

  private Authority() {}

  public static boolean isRestricted(FileStatus directory) {
    return directory.getPermission().getStickyBit();
  }

  /** Whether the records in this entry of a directory may be taken for an operator's. */
  public static boolean isOperators(FileStatus directory, FileStatus entry) {
    return !isRestricted(directory)
        || (entry.getPath().getName().equals(Folder.OPERATORS.path)
            && entry.getOwner().equals(directory.getOwner()));
  }

  static boolean hasOperatorsFolder(RecordFiles files) throws IOException {
    Path folder = files.pathOf(Folder.OPERATORS);
    return files.fs.exists(folder)
        && isOperators(files.fs.getFileStatus(files.root), files.fs.getFileStatus(folder));
  }

  /** Stores an operator's quarantine or release, unless no reader would take it for one. */
  public static void write(RecordFiles files, Quarantine record) throws IOException {
    FileStatus root = files.fs.getFileStatus(files.root);
    if (isRestricted(root) && !hasOperatorsFolder(files)) {
      throw new IOException(
          files.root
              + " has no operators folder that belongs to its owner, "
              + root.getOwner()
              + ". Run init first.");
    }
    files.write(Folder.OPERATORS, QuarantineStore.nameOf(record), record);
  }

  /**
   * Makes the directory, or changes one of an earlier release, so that jobs can only add records of
   * their own to it, and only this group can act as operators and read other users' incidents.
   */
  public static void restrictTo(String operators, RecordFiles files) throws IOException {
    FileSystem fs = files.fs;
    fs.mkdirs(files.root);
    FileStatus root = fs.getFileStatus(files.root);
    Ledger earlier =
        new QuarantineStore(files, QuarantineStore.MAX_TERM, file -> {})
            .readOperators(Instant.now());
    for (Folder folder : Arrays.asList(Folder.QUARANTINES, Folder.TRIALS, Folder.OPERATORS)) {
      Path path = files.pathOf(folder);
      if (folder == Folder.OPERATORS && fs.exists(path) && !hasOperatorsFolder(files)) {
        throw new IOException(
            path
                + " was made by "
                + fs.getFileStatus(path).getOwner()
                + ", who is not the directory's owner. Delete it first.");
      }
      fs.mkdirs(path);
      short mode = folder == Folder.OPERATORS ? GROUP_MAY_WRITE : ALL_MAY_ADD;
      give(fs, path, root.getOwner(), operators, mode);
    }
    // Those of earlier releases lie where jobs can write too, and would no longer count there.
    if (!isRestricted(root)) {
      for (Quarantine record : earlier.records) {
        files.write(Folder.OPERATORS, QuarantineStore.nameOf(record), record);
      }
    }
    for (Folder folder : Folder.values()) {
      short mode = folder == Folder.INCIDENTS ? GROUP_MAY_READ : ALL_MAY_READ;
      for (FileStatus file : files.list(folder)) {
        if (file.isFile()) {
          give(fs, file.getPath(), file.getOwner(), operators, mode);
        }
      }
    }
    // Last, so that the earlier records count until their copies do.
    give(fs, files.root, root.getOwner(), operators, ALL_MAY_ADD);
    File local = RecordFiles.local(fs, files.root);
    if (local != null) {
      // On HDFS a new file always has its directory's group. Here that takes the setgid bit.
      Files.setAttribute(local.toPath(), "unix:mode", ALL_MAY_ADD | SET_GROUP_ID);
    }
  }

  private static void give(FileSystem fs, Path path, String owner, String group, short mode)
      throws IOException {
    File local = RecordFiles.local(fs, path);
    // A job's user may have left a link there, and this runs as the superuser.
    if (local != null && Files.isSymbolicLink(local.toPath())) {
      throw new IOException(path + " is a symbolic link. Name what it points to, or delete it.");
    }
    fs.setOwner(path, owner, group);
    fs.setPermission(path, new FsPermission(mode));
  }
}
