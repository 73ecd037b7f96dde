package io.gpuguard.it.remote;

import java.io.File;
import java.lang.reflect.Proxy;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkConf;
import org.apache.spark.TaskContext;
import org.apache.spark.shuffle.MigratableResolver;
import org.apache.spark.shuffle.ShuffleBlockResolver;
import org.apache.spark.shuffle.ShuffleHandle;
import org.apache.spark.shuffle.ShuffleManager;
import org.apache.spark.shuffle.ShuffleReadMetricsReporter;
import org.apache.spark.shuffle.ShuffleReader;
import org.apache.spark.shuffle.ShuffleWriteMetricsReporter;
import org.apache.spark.shuffle.ShuffleWriter;
import org.apache.spark.shuffle.sort.SortShuffleManager;

/** Wraps Spark's resolver in one that can't migrate, as spark-rapids does from 26.04. */
public final class OwnShuffleManager implements ShuffleManager {
  /** If set, the wrapper offers Spark's resolver, whose uploads wait until this file exists. */
  public static final String UPLOADS_AWAIT = "spark.test.uploadsAwait";

  private final String uploadsAwait;
  private final ShuffleManager sparks;

  public OwnShuffleManager(SparkConf conf) {
    sparks = new SortShuffleManager(conf);
    uploadsAwait = conf.get(UPLOADS_AWAIT, "");
  }

  @Override
  public ShuffleBlockResolver shuffleBlockResolver() {
    return (ShuffleBlockResolver)
        standIn(
            ShuffleBlockResolver.class, uploadsAwait.isEmpty() ? Cloneable.class : Wrapper.class);
  }

  public interface Wrapper {
    Object wrapped();
  }

  private Object standIn(Class<?>... types) {
    return Proxy.newProxyInstance(
        getClass().getClassLoader(),
        types,
        (proxy, method, arguments) -> {
          if (method.getName().equals("wrapped")) {
            return standIn(MigratableResolver.class);
          } else if (method.getName().equals("getMigrationBlocks")) {
            Marks.until(new File(uploadsAwait)::exists);
          }
          return method.invoke(sparks.shuffleBlockResolver(), arguments);
        });
  }

  @Override
  public <K, V, C> ShuffleHandle registerShuffle(int id, ShuffleDependency<K, V, C> dependency) {
    return sparks.registerShuffle(id, dependency);
  }

  @Override
  public <K, V> ShuffleWriter<K, V> getWriter(
      ShuffleHandle shuffle, long map, TaskContext task, ShuffleWriteMetricsReporter metrics) {
    return sparks.getWriter(shuffle, map, task, metrics);
  }

  @Override
  public <K, C> ShuffleReader<K, C> getReader(
      ShuffleHandle shuffle,
      int firstMap,
      int endMap,
      int first,
      int end,
      TaskContext task,
      ShuffleReadMetricsReporter metrics) {
    return sparks.getReader(shuffle, firstMap, endMap, first, end, task, metrics);
  }

  @Override
  public boolean unregisterShuffle(int id) {
    return sparks.unregisterShuffle(id);
  }

  @Override
  public void stop() {
    sparks.stop();
  }
}
