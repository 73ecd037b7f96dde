package io.gpuguard.executor.evidence;

import io.gpuguard.incident.Incident;
import java.util.ArrayList;
import java.util.LinkedHashMap;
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
      incident.unverified = new ArrayList<>(kept.values());
      incident.unverifiedOmitted = omitted;
    }
  }
}
