package io.gpuguard.executor.evidence;

import static java.util.stream.Collectors.toList;

import io.gpuguard.incident.Incident;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.LongPredicate;
import org.apache.spark.TaskContext;
import org.jspecify.annotations.Nullable;

/** Tasks that handed something on while the probe was blocked, until a later one vouches for it. */
public final class UnverifiedTasks {
  private static final int MAX_KEPT = 32;

  private final LongPredicate hasVouched;
  private final Map<Long, Incident.Task> kept = new LinkedHashMap<>();
  private long awaitedProbe;
  private int omitted;

  public UnverifiedTasks(LongPredicate hasVouched) {
    this.hasVouched = hasVouched;
  }

  /** The task is null for a thread that is none's. */
  public synchronized void add(@Nullable TaskContext task, long probe) {
    if (isEmpty()) {
      kept.clear();
      omitted = 0;
    }
    awaitedProbe = Math.max(awaitedProbe, probe);
    if (task != null && kept.size() < MAX_KEPT) {
      kept.put(task.taskAttemptId(), RunningTask.numbersOf(task));
    } else {
      omitted++;
    }
  }

  public synchronized boolean isEmpty() {
    return hasVouched.test(awaitedProbe);
  }

  synchronized void addTo(Incident incident) {
    if (!isEmpty()) {
      list(new ArrayList<>(kept.values()), omitted, incident);
    }
  }

  static void list(List<Incident.Task> tasks, int omitted, Incident incident) {
    if (tasks.size() + omitted > 0) {
      incident.unverified = tasks.stream().limit(MAX_KEPT).collect(toList());
      incident.unverifiedOmitted = omitted + Math.max(0, tasks.size() - MAX_KEPT);
    }
  }
}
