package io.gpuguard.cli;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.GlobExpander;
import org.apache.hadoop.fs.GlobFilter;
import org.apache.hadoop.fs.Path;

/** Hadoop's own globbing fails in a folder where any name has a colon. */
final class Globs {
  private Globs() {}

  static List<FileStatus> matches(FileSystem fs, Path pattern) throws IOException {
    List<FileStatus> found = new ArrayList<>();
    for (String alternative : GlobExpander.expand(fs.makeQualified(pattern).toString())) {
      found.addAll(walk(fs, new Path(alternative)));
    }
    return found;
  }

  private static List<FileStatus> walk(FileSystem fs, Path pattern) throws IOException {
    List<FileStatus> found = new ArrayList<>();
    if (fs.exists(pattern)) {
      found.add(fs.getFileStatus(pattern));
    } else if (pattern.getParent() != null) {
      for (FileStatus parent : walk(fs, pattern.getParent())) {
        if (parent.isDirectory()) {
          Collections.addAll(
              found, fs.listStatus(parent.getPath(), new GlobFilter(pattern.getName())));
        }
      }
    }
    return found;
  }
}
