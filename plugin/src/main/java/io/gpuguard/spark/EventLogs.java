package io.gpuguard.spark;

import java.io.BufferedInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import net.jpountz.lz4.LZ4BlockInputStream;
import net.jpountz.lz4.LZ4Factory;
import net.jpountz.xxhash.XXHashFactory;
import org.apache.commons.io.FilenameUtils;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.compress.CompressionCodec;
import org.apache.hadoop.io.compress.CompressionCodecFactory;
import org.apache.spark.SparkConf;
import org.apache.spark.deploy.SparkHadoopUtil;
import org.apache.spark.io.CompressionCodec$;

/** Opens files as Spark's History Server would. */
public final class EventLogs {
  private static final Pattern SPARKS_CODEC =
      Pattern.compile("\\.(lz4|lzf|snappy|zstd?)(\\.compact)?(\\.inprogress)?$");
  private static final int LZ4_SEED = 0x9747b28c;

  private final SparkConf conf = new SparkConf();

  /** With the {@code spark.hadoop.*} settings that spark-submit was given. */
  public final Configuration hadoop = SparkHadoopUtil.get().newConfiguration(conf);

  private final CompressionCodecFactory codecs = new CompressionCodecFactory(hadoop);

  /** By the file's name: Spark's codecs first, then Hadoop's, such as gzip. */
  @SuppressWarnings("deprecation") // Its replacement is newer than Spark 3.3.
  public InputStream decompress(String name, InputStream in) throws IOException {
    Matcher sparks = SPARKS_CODEC.matcher(name);
    if (!sparks.find()) {
      CompressionCodec codec =
          codecs.getCodec(new Path("log." + FilenameUtils.getExtension(name.replace(':', '_'))));
      return codec == null ? in : codec.createInputStream(in);
    } else if (sparks.group(1).equals("lz4")) {
      // Spark's own codec uses native code that a damaged file can crash.
      return new LZ4BlockInputStream(
          new BufferedInputStream(in),
          LZ4Factory.safeInstance().fastDecompressor(),
          XXHashFactory.fastestInstance().newStreamingHash32(LZ4_SEED).asChecksum(),
          false);
    }
    return CompressionCodec$.MODULE$
        .createCodec(conf, sparks.group(1).replaceFirst("zst$", "zstd"))
        .compressedContinuousInputStream(new BufferedInputStream(in));
  }
}
