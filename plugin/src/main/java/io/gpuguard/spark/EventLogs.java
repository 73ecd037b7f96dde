package io.gpuguard.spark;

import java.io.BufferedInputStream;
import java.io.IOException;
import java.io.InputStream;
import net.jpountz.lz4.LZ4BlockInputStream;
import net.jpountz.lz4.LZ4Factory;
import net.jpountz.xxhash.XXHashFactory;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.compress.CompressionCodec;
import org.apache.hadoop.io.compress.CompressionCodecFactory;
import org.apache.spark.SparkConf;
import org.apache.spark.deploy.SparkHadoopUtil;
import org.apache.spark.deploy.history.EventLogFileReader;

/** Opens files as Spark's History Server would. */
public final class EventLogs {
  private static final String SUFFIXES = "(\\.compact)?(\\.inprogress)?";
  private static final int LZ4_SEED = 0x9747b28c;

  /** With the {@code spark.hadoop.*} settings that spark-submit was given. */
  public final Configuration hadoop = SparkHadoopUtil.get().newConfiguration(new SparkConf());

  private final CompressionCodecFactory codecs = new CompressionCodecFactory(hadoop);

  /** Decompresses by the file's name: Spark's codecs first, then Hadoop's, such as gzip. */
  @SuppressWarnings("deprecation") // Its replacement is newer than Spark 3.3.
  public InputStream open(FileSystem fs, Path file) throws IOException {
    if (file.getName().matches(".*\\.lz4" + SUFFIXES)) {
      // Spark's own codec uses native code that a damaged file can crash.
      return new LZ4BlockInputStream(
          new BufferedInputStream(fs.open(file)),
          LZ4Factory.safeInstance().fastDecompressor(),
          XXHashFactory.fastestInstance().newStreamingHash32(LZ4_SEED).asChecksum(),
          false);
    } else if (file.getName().matches(".*\\.(lzf|snappy|zstd)" + SUFFIXES)) {
      return EventLogFileReader.openEventLog(file, fs);
    }
    CompressionCodec codec = codecs.getCodec(file);
    return codec == null ? fs.open(file) : codec.createInputStream(fs.open(file));
  }
}
