package io.gpuguard.driver;

import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.protocol.TaskFailure;
import io.gpuguard.record.Gpu;
import io.gpuguard.record.Text;
import io.gpuguard.support.Latest;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Warns of what executors find, in the driver's log, which is the only log that a notebook's user
 * sees.
 */
public final class ExecutorWarnings {
  private final Consumer<String> warn;
  private final Set<String> slowedGpus = new HashSet<>();

  private final DisabledFeatures protection;
  private boolean warnedOfOtherGpus;
  private final Set<List<Integer>> warnedOfFullMemory = Latest.set();

  public ExecutorWarnings(DisabledFeatures protection, Consumer<String> warn) {
    this.protection = protection;
    this.warn = warn;
  }

  public void compare(@Nullable ExecutorStatus before, ExecutorStatus now) {
    String less = protection.newlyOff(now);
    if (less != null) {
      warn.accept(where(now) + " " + less);
    }
    if (now.slowedBy != null && slowedGpus.add(Gpu.key(now.host, now.gpu))) {
      warn.accept(
          where(now)
              + " finds "
              + Gpu.label(now.gpu)
              + " held back for a minute by "
              + String.join(" and ", now.slowedBy).replace('_', ' ')
              + ". It stays in use. Check the host's cooling and power.");
    }
    if (now.resultsWait && (before == null || !before.resultsWait)) {
      warn.accept(
          where(now)
              + " is keeping results waiting, because the CUDA driver has not answered the probe within spark.gpuGuard.probe.timeout."
              + " If the probe stays blocked for spark.gpuGuard.stall.timeout, the blocked process is ended and its tasks run again.");
    }
  }

  private static String where(ExecutorStatus status) {
    return "spark-gpu-guard on executor " + status.executorId + " (" + status.host + ")";
  }

  public void taskFailed(TaskFailure failure, List<Integer> jobs) {
    if (failure.memoryHolders != null && warnedOfFullMemory.add(jobs)) {
      warn.accept(
          "spark-gpu-guard: a task of stage "
              + failure.task.stage
              + " failed on executor "
              + failure.executorId
              + " while its GPU's memory was nearly full. "
              + Text.line(failure.memoryHolders, 1024));
    }
    if (failure.gpuUsedInstead != null && !warnedOfOtherGpus) {
      warnedOfOtherGpus = true;
      warn.accept(
          "spark-gpu-guard: a task failed on executor "
              + failure.executorId
              + ", whose Python worker was not using the GPU that Spark assigned. "
              + Text.line(failure.gpuUsedInstead, 512)
              + " Such failures don't count against the assigned GPU. Have the job select the device in TaskContext.get().resources()[\"gpu\"].");
    }
  }
}
