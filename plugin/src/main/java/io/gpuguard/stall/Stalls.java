package io.gpuguard.stall;

import static java.util.stream.Collectors.toList;
import static java.util.stream.Collectors.toSet;

import io.gpuguard.config.Settings;
import io.gpuguard.protocol.StillTasks;
import io.gpuguard.record.Incident;
import io.gpuguard.support.Latest;
import java.util.Collection;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Consumer;
import java.util.function.ToLongFunction;
import java.util.stream.Stream;
import org.apache.commons.lang3.ObjectUtils;

/**
 * Decides which of the tasks that executors report as not moving have stalled, and warns of them or
 * has them ended.
 */
public final class Stalls {
  private static final int TIMES_THE_LONGEST = 5;

  private final Settings settings;
  private final Consumer<String> warn;
  private final ToLongFunction<Incident.Task> runningInSameStageAttempt;

  /** By stage. Bounded, because a task can end after its stage has. */
  private final Map<Integer, Long> longestFinished = Latest.map(10_000);

  private final Map<String, StillTasks> reports = new TreeMap<>();
  private final Set<Long> warnedOfLoops = Latest.set();
  private final Set<Long> named = new HashSet<>();

  public Stalls(
      Settings settings,
      ToLongFunction<Incident.Task> runningInSameStageAttempt,
      Consumer<String> warn) {
    this.runningInSameStageAttempt = runningInSameStageAttempt;
    this.settings = settings;
    this.warn = warn;
  }

  public void taskSucceeded(int stage, long millis) {
    longestFinished.merge(stage, millis, Math::max);
  }

  public void stageCompleted(int stage) {
    longestFinished.remove(stage);
  }

  public void executorRemoved(String executorId) {
    reports.remove(executorId);
  }

  public StillTasks.Order hear(StillTasks report) {
    warnOfLoops(report);
    reports.put(report.executorId, report);
    reports.values().removeIf(one -> one.tasks.isEmpty());
    named.retainAll(tasks(reports.values()).map(task -> task.numbers.taskId).collect(toSet()));
    StillTasks.Order order = new StillTasks.Order();
    List<StillTasks.Task> stalled =
        report.tasks.stream().filter(task -> hasStalled(task, report)).collect(toList());
    if (stalled.isEmpty()) {
      return order;
    }
    List<StillTasks> together =
        reports.values().stream()
            .filter(
                other ->
                    other.equals(report)
                        || stalled.stream()
                            .anyMatch(
                                task ->
                                    other.tasks.stream().anyMatch(peer -> areRanks(task, peer))))
            .collect(toList());
    if (settings.haltsStalls) {
      stalled.forEach(task -> order.taskIds.add(task.numbers.taskId));
      order.evidence = StallText.of(together);
    } else if (!stalled.stream().allMatch(task -> named.contains(task.numbers.taskId))) {
      tasks(together).forEach(task -> named.add(task.numbers.taskId));
      warn.accept(
          "spark-gpu-guard: tasks have stalled, with no movement for spark.gpuGuard.stall.timeout. One long native call looks the same."
              + " To have such tasks ended, set spark.gpuGuard.stall.action=halt. That has no effect under action=log.\n"
              + StallText.of(together));
    }
    return order;
  }

  /**
   * Only the durations of a stage's finished tasks can tell an endless loop from long work, so a
   * looping task gets a warning and is never ended.
   */
  private void warnOfLoops(StillTasks report) {
    StillTasks news = new StillTasks();
    news.executorId = report.executorId;
    news.where = report.where;
    for (StillTasks.Task task : report.looping) {
      Long longest = longestFinished.get(task.numbers.stage);
      if ((longest != null || task.gpuProcessesStandStill)
          && ObjectUtils.defaultIfNull(task.numbers.ranMillis, 0L)
              >= TIMES_THE_LONGEST * ObjectUtils.defaultIfNull(longest, 0L)
          && warnedOfLoops.add(task.numbers.taskId)) {
        news.tasks.add(task);
      }
    }
    if (!news.tasks.isEmpty()) {
      warn.accept(
          "spark-gpu-guard: tasks may be retrying or polling for ever. Their code runs, but they have read and written no row for spark.gpuGuard.stall.timeout,"
              + " and have taken over five times as long as any finished task of their stage. The plugin will not end them.\n"
              + StallText.of(Collections.singletonList(news)));
    }
  }

  /** A waiting task has stalled only if every task that it could be waiting for is waiting too. */
  private boolean hasStalled(StillTasks.Task task, StillTasks report) {
    List<StillTasks.Task> ranks =
        tasks(reports.values()).filter(peer -> areRanks(task, peer)).collect(toList());
    boolean aRankMoves =
        task.numbers.barrier != null
            && ranks.size() < runningInSameStageAttempt.applyAsLong(task.numbers);
    return isOverdue(task)
        && !aRankMoves
        && ranks.stream().allMatch(this::isOverdue)
        && (!task.waits
            || (!report.othersMove
                && Stream.concat(report.tasks.stream(), ranks.stream())
                    .allMatch(other -> other.waits && isOverdue(other))));
  }

  private boolean isOverdue(StillTasks.Task task) {
    return task.timedOut
        && ObjectUtils.defaultIfNull(task.numbers.ranMillis, 0L)
            >= TIMES_THE_LONGEST * longestFinished.getOrDefault(task.numbers.stage, 0L);
  }

  private static boolean areRanks(StillTasks.Task one, StillTasks.Task other) {
    return one.numbers.barrier != null && one.numbers.stage == other.numbers.stage;
  }

  private static Stream<StillTasks.Task> tasks(Collection<StillTasks> reports) {
    return reports.stream().flatMap(report -> report.tasks.stream());
  }

  /** Counts the tasks that a warning has named and that still have not moved. */
  public long count() {
    return tasks(reports.values()).filter(task -> named.contains(task.numbers.taskId)).count();
  }
}
