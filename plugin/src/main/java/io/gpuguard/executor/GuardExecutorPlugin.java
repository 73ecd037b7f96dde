package io.gpuguard.executor;

import io.gpuguard.support.BestEffort;
import java.util.Map;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskFailedReason;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.PluginContext;
import org.jspecify.annotations.Nullable;

/** The executor's half. Internal to the plugin. */
public final class GuardExecutorPlugin implements ExecutorPlugin {
  private volatile @Nullable ExecutorGuard guard;

  @Override
  public void init(PluginContext context, Map<String, String> extraConf) {
    // An exception from here would have Spark relaunch the executor for ever.
    new BestEffort("could not start, and this executor is NOT protected")
        .run(
            () -> {
              ExecutorGuard starting = new ExecutorGuard(context);
              starting.start();
              guard = starting;
            });
  }

  @Override
  public void onTaskStart() {
    if (guard != null) {
      guard.hooks.started(TaskContext.get());
    }
  }

  @Override
  public void onTaskSucceeded() {
    if (guard != null) {
      guard.hooks.succeeded();
    }
  }

  @Override
  public void onTaskFailed(TaskFailedReason reason) {
    if (guard != null) {
      guard.hooks.failed(reason);
    }
  }

  @Override
  public void shutdown() {
    if (guard != null) {
      guard.stop();
    }
  }
}
