package io.gpuguard.stall;

import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toList;

import io.gpuguard.protocol.StillTasks;
import io.gpuguard.record.Summary;
import io.gpuguard.record.Text;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;

/**
 * Describes a stall for the log: the executor, the job, and each distinct stack, with the likeliest
 * cause first.
 */
final class StallText {
  private static final int MAX_BYTES = 12 * 1024;
  private static final int MAX_NAMED = 8;

  private StallText() {}

  static String of(List<StillTasks> reports) {
    Set<String> lines = new LinkedHashSet<>();
    reports.stream()
        .limit(MAX_NAMED)
        .forEach(report -> lines.add("Executor " + report.executorId + " " + report.where));
    reports.forEach(report -> report.work.forEach(work -> lines.add(Summary.whose(work))));
    reports.stream()
        .flatMap(report -> report.tasks.stream())
        .sorted(
            Comparator.<StillTasks.Task, Boolean>comparing(task -> task.waits)
                .thenComparing(task -> !task.holdsALock))
        .collect(Collectors.groupingBy(task -> task.stacks, LinkedHashMap::new, toList()))
        .forEach(
            (stacks, tasks) ->
                lines.add(
                    tasks.stream().limit(MAX_NAMED).map(StallText::name).collect(joining("\n"))
                        + (tasks.size() > MAX_NAMED
                            ? "\nand " + (tasks.size() - MAX_NAMED) + " more"
                            : "")
                        + "\n"
                        + stacks));
    return Text.block("  " + String.join("\n", lines).replace("\n", "\n  "), MAX_BYTES);
  }

  private static String name(StillTasks.Task task) {
    return (task.deadlocked ? "Deadlocked" : task.waits ? "Waiting" : "Stuck")
        + ": stage "
        + task.numbers.stage
        + ", partition "
        + task.numbers.partition
        + ", task "
        + task.numbers.taskId
        + (task.numbers.firstRow == null
            ? ""
            : ", rows " + task.numbers.firstRow + " to " + task.numbers.lastRow)
        + (task.killed ? ", which Spark has killed" : "");
  }
}
