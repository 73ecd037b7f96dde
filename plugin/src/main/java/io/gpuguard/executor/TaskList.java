package io.gpuguard.executor;

import io.gpuguard.config.Redactor;
import io.gpuguard.record.Incident;
import io.gpuguard.task.JobProperties;
import io.gpuguard.task.RunningTask;
import io.gpuguard.task.Stacks;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The tasks of an incident: the reporter first, then the latest to start. */
final class TaskList {
  private static final int INPUT_FILE_BYTES = 6 * 1024;

  private final List<RunningTask> kept;
  private final int omitted;
  private final @Nullable RunningTask reporter;
  private final long time;

  TaskList(List<RunningTask> latestFirst, @Nullable RunningTask reporter, long time) {
    List<RunningTask> all = new ArrayList<>(latestFirst);
    if (reporter != null) {
      all.remove(reporter);
      all.add(0, reporter);
    }
    omitted = Math.max(0, all.size() - Incident.MAX_TASKS);
    kept = all.subList(0, all.size() - omitted);
    this.reporter = reporter;
    this.time = time;
  }

  /** Adds the tasks' ids at once, and their details if those come in time. */
  void addTo(Incident incident, EvidenceCollector pieces, Redactor redactor, boolean withStacks) {
    incident.tasksOmitted = omitted;
    kept.forEach(task -> incident.tasks.add(numbers(task)));
    pieces.add("tasks", () -> details(redactor, withStacks), all -> incident.tasks = all);
    if (!kept.isEmpty()) {
      pieces.add("work", () -> JobProperties.of(kept, redactor), work -> incident.work = work);
    }
  }

  private Incident.Task numbers(RunningTask task) {
    Incident.Task described = task.describe(time);
    described.reporter = task.equals(reporter);
    return described;
  }

  private List<Incident.Task> details(Redactor redactor, boolean withStacks)
      throws ReflectiveOperationException {
    List<Incident.Task> detailed = new ArrayList<>();
    for (RunningTask task : kept) {
      Incident.Task described = numbers(task);
      String file = task.inputFile();
      if (file != null) {
        described.inputFile = redactor.line(file, Math.min(1024, INPUT_FILE_BYTES / kept.size()));
      }
      if (withStacks) {
        described.stack = Stacks.of(task.thread, Stacks.MAX_BYTES / kept.size());
      }
      detailed.add(described);
    }
    return detailed;
  }
}
