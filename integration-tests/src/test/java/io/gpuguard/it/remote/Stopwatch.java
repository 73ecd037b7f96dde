package io.gpuguard.it.remote;

import java.util.Map;
import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.api.plugin.SparkPlugin;

/** Put first and last in spark.plugins, these two time the executor's start of those between. */
public class Stopwatch implements SparkPlugin {
  public static volatile long started;
  public static volatile double millis;

  /** Spark loads a class only once, however often it is listed. */
  public static final class Stop extends Stopwatch {}

  @Override
  public DriverPlugin driverPlugin() {
    return null;
  }

  @Override
  public ExecutorPlugin executorPlugin() {
    return new ExecutorPlugin() {
      @Override
      public void init(PluginContext context, Map<String, String> extraConf) {
        millis = (System.nanoTime() - started) / 1e6;
        started = System.nanoTime();
      }
    };
  }
}
