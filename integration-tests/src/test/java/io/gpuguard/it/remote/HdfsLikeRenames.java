package io.gpuguard.it.remote;

import java.io.IOException;
import java.net.URI;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;

/** Local files, but no rename replaces one, as on HDFS. */
public final class HdfsLikeRenames extends RawLocalFileSystem {
  @Override
  public URI getUri() {
    return URI.create("checkpoints:///");
  }

  @Override
  public boolean rename(Path from, Path to) throws IOException {
    return !exists(to) && super.rename(from, to);
  }
}
