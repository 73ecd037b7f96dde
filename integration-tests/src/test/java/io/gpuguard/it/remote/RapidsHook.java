package io.gpuguard.it.remote;

import java.util.Map;
import org.apache.spark.TaskFailedReason;
import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.api.plugin.SparkPlugin;

/** The released spark-rapids jar's own failure hook, without its init, which needs a GPU. */
public final class RapidsHook implements SparkPlugin {
  @Override
  public DriverPlugin driverPlugin() {
    return null;
  }

  @Override
  public ExecutorPlugin executorPlugin() {
    return new ExecutorPlugin() {
      private ExecutorPlugin rapids;

      @Override
      public void init(PluginContext context, Map<String, String> extraConf) {
        try {
          ClassLoader loader = Rapids.LOADER;
          // As its init would have, so that the hook is not timed loading it.
          Class.forName("com.nvidia.spark.rapids.GpuCoreDumpHandler$", true, loader);
          rapids =
              (ExecutorPlugin)
                  loader
                      .loadClass("com.nvidia.spark.rapids.RapidsExecutorPlugin")
                      .getConstructor()
                      .newInstance();
        } catch (Exception e) {
          throw new IllegalStateException(e);
        }
      }

      @Override
      public void onTaskFailed(TaskFailedReason reason) {
        rapids.onTaskFailed(reason);
      }
    };
  }
}
