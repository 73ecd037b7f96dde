package io.gpuguard.stall;

import static java.util.stream.Collectors.toList;
import static java.util.stream.Collectors.toSet;

import io.gpuguard.child.Children;
import io.gpuguard.config.Redactor;
import io.gpuguard.config.Settings;
import io.gpuguard.protocol.DriverLink;
import io.gpuguard.protocol.StillTasks;
import io.gpuguard.record.Text;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.TaskInternals;
import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Threads;
import io.gpuguard.support.TimeLimited;
import io.gpuguard.task.JobProperties;
import io.gpuguard.task.RunningTask;
import io.gpuguard.task.RunningTasks;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadInfo;
import java.lang.management.ThreadMXBean;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.apache.commons.lang3.ArrayUtils;
import org.apache.spark.api.plugin.PluginContext;
import org.jspecify.annotations.Nullable;

/**
 * Tells the driver of GPU tasks that have stopped moving, and ends the tasks that the driver says
 * to end.
 */
public final class StallWatch {
  private final Settings settings;
  private final PluginContext context;
  private final Features features;
  private final RunningTasks tasks;
  private final Children children;
  private final Consumer<String> haltFor;

  private final Supplier<@Nullable String> where;
  private final Redactor redactor;
  private final TimeLimited describing;
  private final BestEffort telling =
      new BestEffort("could not tell the driver of tasks that stand still");
  private final Map<RunningTask, TaskMovement> movements = new LinkedHashMap<>();
  private boolean told;

  /** The supplier names the host and the GPU, and says what NVML does. It may block. */
  public StallWatch(
      Settings settings,
      PluginContext context,
      Features features,
      RunningTasks tasks,
      Children children,
      Consumer<String> haltFor,
      Supplier<@Nullable String> where) {
    this.settings = settings;
    this.context = context;
    this.features = features;
    this.tasks = tasks;
    this.children = children;
    this.haltFor = haltFor;

    this.where = where;
    redactor = new Redactor(context.conf());
    describing = new TimeLimited(settings.probeTimeout);
  }

  public void start(CountDownLatch stopped, BooleanSupplier isNeeded) {
    if (settings.stallTimeout > 0) {
      Threads.repeat(
          "stalls",
          Math.max(1, settings.stallTimeout / TaskMovement.LOOKS_IN_A_TIMEOUT),
          stopped,
          () -> {
            if (isNeeded.getAsBoolean()) {
              look();
            }
          });
    }
  }

  private void look() {
    redactor.addSecretsOf(context.conf());
    List<RunningTask> running = tasks.latestFirst();
    Collections.reverse(running);
    movements.keySet().retainAll(running);
    Map<RunningTask, StillTasks.Task> still = new LinkedHashMap<>();
    for (RunningTask task : running) {
      Object counters = features.get(Feature.STALLS, () -> TaskInternals.counters(task.context));
      if (counters != null) {
        TaskMovement movement =
            movements.computeIfAbsent(task, same -> new TaskMovement(task, redactor));
        movement.look(counters, children);
        still.compute(task, (same, none) -> movement.still());
      }
    }
    List<StillTasks.Task> looping =
        movements.values().stream()
            .map(TaskMovement::looping)
            .filter(Objects::nonNull)
            .collect(toList());
    boolean due = !looping.isEmpty() || still.values().stream().anyMatch(task -> task.timedOut);
    if (due || told) {
      told = due;
      StillTasks report = due ? describe(still, running.size()) : new StillTasks();
      report.executorId = context.executorID();
      report.looping.addAll(looping);
      telling.run(() -> end(DriverLink.through(context).ask(report)));
    }
  }

  private StillTasks describe(Map<RunningTask, StillTasks.Task> still, int running) {
    ThreadMXBean threads = ManagementFactory.getThreadMXBean();
    long[] deadlocked = threads.findDeadlockedThreads();
    Set<Long> holders =
        still.keySet().stream()
            .map(task -> threads.getThreadInfo(task.thread.getId()))
            .filter(Objects::nonNull)
            .map(ThreadInfo::getLockOwnerId)
            .collect(toSet());
    StillTasks report = new StillTasks();
    still.forEach(
        (task, described) -> {
          described.deadlocked = ArrayUtils.contains(deadlocked, task.thread.getId());
          described.holdsALock = holders.contains(task.thread.getId());
          described.waits &= !described.deadlocked;
          report.tasks.add(described);
        });
    report.othersMove = still.size() < running;
    report.work = JobProperties.of(new ArrayList<>(still.keySet()), redactor);
    report.where = Objects.toString(describing.get(where::get), "NVML does not answer.");
    return report;
  }

  /**
   * A task that had no Python worker at this look, or has outlived its end, is stuck in this JVM.
   */
  private void end(StillTasks.Order order) {
    for (RunningTask task : movements.keySet()) {
      boolean isNamed = order.taskIds.contains(task.id);
      if (isNamed && movements.get(task).hasAPythonWorker()) {
        children.endStalled(
            task.id, stacks -> order.evidence + Text.block(redactor.redact(stacks), 3072));
      } else if (isNamed && tasks.has(task.id)) {
        haltFor.accept(order.evidence);
      }
    }
  }
}
