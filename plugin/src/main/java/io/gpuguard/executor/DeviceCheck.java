package io.gpuguard.executor;

import io.gpuguard.child.Children;
import io.gpuguard.device.Blamer;
import io.gpuguard.device.CudaCode;
import io.gpuguard.protocol.TaskFailure;
import io.gpuguard.record.Detection;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Health;
import io.gpuguard.shim.Cuda;
import io.gpuguard.support.Threads;
import io.gpuguard.support.TimeLimited;
import io.gpuguard.task.Failure;
import io.gpuguard.task.RunningTask;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** After a failure that no dead context explains, looks at the GPU and tells the driver. */
final class DeviceCheck {
  private final ThisExecutor executor;

  private final TimeLimited nvml;
  private final TimeLimited cudaStart;
  private final TimeLimited driver;
  private int reportedStage = -1;

  DeviceCheck(ThisExecutor executor) {
    this.executor = executor;

    nvml = new TimeLimited(executor.settings.probeTimeout);
    cudaStart = new TimeLimited(executor.settings.probeTimeout);
    driver = new TimeLimited(executor.settings.answerTime);
  }

  /**
   * Returns once the driver has the report, so that the driver knows before Spark retries the task.
   */
  synchronized void afterFailure(Failure failure, RunningTask task) {
    int stage = task.context.stageId();
    if (!executor.identity.usesGpu()) {
      return;
    }
    Health health =
        nvml.get(
            () -> {
              executor.monitor.look();
              return executor.monitor.health();
            });
    // Either of these says why the task failed, and on which GPU.
    boolean isExplained = executor.contexts.seesAContext() || task.workersIncident != null;
    List<Gpu> workersGpus = isExplained ? null : executor.children.gpusUsedBy(task.id);
    boolean neverStarted =
        executor.identity.isAssigned()
            && !isExplained
            && (workersGpus == null || workersGpus.isEmpty());
    int code = neverStarted ? whyCudaDidNotStart() : 0;
    if (executor.monitor.deviceEvidence() != null) {
      driver.get(executor.updates::tellDriver);
    } else if (neverStarted
        && stage != reportedStage
        && (code != 0 || (health != null && Blamer.explainsAFailedStart(health)))) {
      reportedStage = stage;
      executor.reports.of(Detection.NO_CONTEXT, code, failure);
    }
    TaskFailure message = new TaskFailure(executor.id, task.describe(Threads.now()));
    message.reason =
        code != 0
            ? "CUDA could not start: "
                + Objects.requireNonNull(CudaCode.of(code)).cudaName
                + " ("
                + code
                + ")."
            : health != null ? Blamer.reason(health) : executor.monitor.nvmlState() + ".";
    message.memoryHolders =
        health != null && health.showsFullMemory() ? nvml.get(() -> memoryHolders(health)) : null;
    message.health = health;
    message.gpuUsedInstead = gpuUsedInstead(workersGpus, health);
    driver.get(() -> executor.updates.tell(message));
  }

  private int whyCudaDidNotStart() {
    Cuda cuda = executor.shim == null ? null : executor.shim.cuda;
    Integer code = cuda == null || !cuda.mayBeLoaded() ? null : cudaStart.get(cuda::startError);
    return code != null && CudaCode.barsAStart(code) ? code : 0;
  }

  /** Null unless the task is known to have left this executor's GPU alone, though it was there. */
  private @Nullable String gpuUsedInstead(@Nullable List<Gpu> used, @Nullable Health health) {
    Gpu own = executor.identity.gpu();
    boolean isMissing = health != null && (health.showsNoSuchGpu() || health.nvmlError != null);
    if (used == null
        || own == null
        || isMissing
        || !used.stream().allMatch(own::isKnownToDifferFrom)) {
      return null;
    } else if (!used.isEmpty()) {
      return "It was assigned "
          + Gpu.label(own)
          + ", and used "
          + used.stream().map(Gpu::label).collect(Collectors.joining(" and "))
          + ".";
    }
    return health != null && health.hasRoomForAContext()
        ? "It started CUDA and got no context, though its "
            + Gpu.label(own)
            + " has free memory. A worker that selects no device uses device 0."
        : null;
  }

  private String memoryHolders(Health health) {
    Map<Integer, Long> mebibytes = executor.monitor.memoryByProcess();
    if (mebibytes.isEmpty()) {
      return Blamer.reason(health) + " NVML names no process.";
    }
    List<String> holders = new ArrayList<>();
    mebibytes.forEach(
        (process, held) ->
            holders.add(
                String.format(
                    Locale.ROOT,
                    "%,d MiB by process %d, %s",
                    held,
                    process,
                    Children.identify(process).phrase)));
    int largest = Collections.max(mebibytes.keySet(), Comparator.comparing(mebibytes::get));
    return Blamer.reason(health)
        + " They are held: "
        + String.join("; ", holders)
        + ". If the task ran out of GPU memory, "
        + Children.identify(largest).remedy
        + ".";
  }
}
