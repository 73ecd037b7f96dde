package io.gpuguard.it.remote;

import java.io.File;
import java.util.Map;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.api.plugin.SparkPlugin;
import org.apache.spark.resource.ResourceInformation;
import org.slf4j.LoggerFactory;

/** A second plugin. It can block the thread on which every plugin's messages are answered. */
public final class Saboteur implements SparkPlugin {
  /** While the file of this name plus a GPU's address exists, init exits as spark-rapids' does. */
  public static final String BROKEN_PREFIX = "spark.test.brokenGpuPrefix";

  /** Unless it is a number, init throws. */
  public static final String BAD_SETTING = "spark.test.number";

  public static final AtomicBoolean DRIVER_STUCK = new AtomicBoolean();
  public static volatile PluginContext executor;

  @Override
  public DriverPlugin driverPlugin() {
    return new DriverPlugin() {
      @Override
      public Object receive(Object marks) throws Exception {
        if (marks instanceof Marks) {
          DRIVER_STUCK.set(true);
          ((Marks) marks).set("driver stuck");
          Marks.until(() -> !DRIVER_STUCK.get());
        }
        return null;
      }
    };
  }

  @Override
  public ExecutorPlugin executorPlugin() {
    return new ExecutorPlugin() {
      @Override
      public void init(PluginContext context, Map<String, String> extraConf) {
        executor = context;
        ResourceInformation gpu = context.resources().get("gpu");
        if (gpu != null
            && new File(context.conf().get(BROKEN_PREFIX, "/none") + gpu.addresses()[0]).exists()) {
          LoggerFactory.getLogger(Saboteur.class)
              .error(
                  "Exception in the executor plugin",
                  Faults.cudf("CudaFatalException", "no driver", 35));
          System.exit(1);
        }
        Integer.parseInt(context.conf().get(BAD_SETTING, "0"));
      }
    };
  }
}
