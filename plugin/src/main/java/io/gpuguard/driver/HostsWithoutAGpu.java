package io.gpuguard.driver;

import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.record.Text;
import io.gpuguard.support.Latest;
import java.util.Collections;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import org.apache.commons.lang3.ObjectUtils;
import org.apache.spark.Success$;
import org.apache.spark.TaskEndReason;
import org.apache.spark.TaskFailedReason;
import org.apache.spark.scheduler.SparkListenerTaskEnd;

/**
 * With no GPU scheduling, Spark sends a GPU job's tasks to any host. This warns of a host that
 * shows no GPU, when a stage's tasks have failed there and nowhere else.
 */
final class HostsWithoutAGpu {
  private final Consumer<String> warn;
  private final Set<String> withAGpu = Latest.set();
  private final Set<String> warnedOf = Latest.set();

  /** The hosts, by stage. */
  private final Map<Integer, Set<String>> failedOn = Latest.map(1000);

  private final Map<Integer, Set<String>> succeededOn = Latest.map(1000);
  private boolean usesGpus;

  HostsWithoutAGpu(Consumer<String> warn) {
    this.warn = warn;
  }

  void heard(ExecutorStatus status) {
    usesGpus |= status.usesGpu;
    if (status.usesGpu || status.gpu != null) {
      withAGpu.add(status.host);
    }
  }

  void taskEnded(SparkListenerTaskEnd event) {
    TaskEndReason reason = event.reason();
    boolean succeeded = reason instanceof Success$;
    if (succeeded
        || (reason instanceof TaskFailedReason
            && ((TaskFailedReason) reason).countTowardsTaskFailures())) {
      (succeeded ? succeededOn : failedOn)
          .computeIfAbsent(event.stageId(), stage -> new HashSet<>())
          .add(event.taskInfo().host());
    }
  }

  void stageCompleted(int stage) {
    Set<String> failed = ObjectUtils.defaultIfNull(failedOn.remove(stage), Collections.emptySet());
    Set<String> succeeded =
        ObjectUtils.defaultIfNull(succeededOn.remove(stage), Collections.emptySet());
    for (String host : failed) {
      if (usesGpus
          && Collections.disjoint(failed, withAGpu)
          && !succeeded.contains(host)
          && warnedOf.add(host)) {
        warn.accept(
            "spark-gpu-guard: tasks of stage "
                + stage
                + " failed on "
                + Text.line(host, 256)
                + ", where no executor has found a GPU, and on no host that has one. If they need a GPU, run nvidia-smi there."
                + " Setting spark.executor.resource.gpu.amount keeps executors off a host that has none.");
      }
    }
  }
}
