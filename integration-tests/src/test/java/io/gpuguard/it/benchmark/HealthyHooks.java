package io.gpuguard.it.benchmark;

import io.gpuguard.GpuGuardPlugin;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Saboteur;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.apache.spark.SparkConf;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskContext$;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.BenchmarkMode;
import org.openjdk.jmh.annotations.Fork;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Warmup;

/** The two hooks that a successful task calls, on a real task context. */
@State(Scope.Thread)
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.NANOSECONDS)
@Fork(2)
@Warmup(iterations = 3, time = 1)
@Measurement(iterations = 5, time = 1)
public class HealthyHooks {
  /** With a context, each success waits for a probe of the simulated driver. */
  @Param({"false", "true"})
  public boolean context;

  private JavaSparkContext spark;
  private ExecutorPlugin plugin;
  private List<?> failureListeners;

  @Setup
  public void start() throws IllegalAccessException {
    spark =
        new JavaSparkContext(
            new SparkConf()
                .setMaster("local")
                .setAppName("hooks")
                .set("spark.ui.enabled", "false")
                .set("spark.gpuGuard.action", "halt")
                .set("spark.plugins", Saboteur.class.getName()));
    plugin = new GpuGuardPlugin().executorPlugin();
    plugin.init(Saboteur.executor, Collections.emptyMap());
    if (context) {
      Faults.useGpu();
    }
    TaskContext task = TaskContext$.MODULE$.empty();
    TaskContext$.MODULE$.setTaskContext(task);
    failureListeners = (List<?>) FieldUtils.readField(task, "onFailureCallbacks", true);
  }

  @Benchmark
  public Object startAndSucceed() {
    plugin.onTaskStart();
    plugin.onTaskSucceeded();
    // Lets one context stand for many, and throws if the plugin was not at work.
    return failureListeners.remove(0);
  }

  @TearDown
  public void stop() {
    plugin.shutdown();
    spark.close();
  }
}
