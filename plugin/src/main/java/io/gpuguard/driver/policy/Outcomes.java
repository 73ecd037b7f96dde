package io.gpuguard.driver.policy;

import static java.util.stream.Collectors.toList;

import io.gpuguard.driver.policy.KnownGpus.KnownGpu;
import io.gpuguard.driver.policy.Setback.Try;
import io.gpuguard.incident.Incident;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** The table: which partitions ran on which GPU, and how that ended. It rules on nothing. */
final class Outcomes {
  private static final int MAX_SETBACKS = 1000;

  /** What had begun before a GPU's last setback, and ends this soon after it, shares its cause. */
  private static final long SHARED_MILLIS = 10_000;

  /** Successes are only counted: for one stage, or for the whole application. */
  static final class Tally {
    private final Map<KnownGpu, Long> successes = new HashMap<>();
    private long allSuccesses;
    int setbacks;

    long on(@Nullable KnownGpu gpu) {
      return successes.getOrDefault(gpu, 0L);
    }

    long beside(@Nullable KnownGpu gpu) {
      return allSuccesses - on(gpu);
    }

    private void add(KnownGpu gpu) {
      successes.merge(gpu, 1L, Long::sum);
      allSuccesses++;
    }
  }

  final Tally application = new Tally();
  private final Map<Integer, Tally> byStage = new HashMap<>();
  private final Set<Setback> recent = new LinkedHashSet<>();
  private final Map<KnownGpu, List<Setback>> byGpu = new HashMap<>();

  /** Each partition's tries since it last succeeded, oldest first. */
  private final Map<Partition, List<Try>> open = new HashMap<>();

  /** Those with several, and the executor that has their next try, or null before it starts. */
  private final Map<Partition, @Nullable String> repeated = new LinkedHashMap<>();

  /** The row for something that had begun then, and has just ended badly. */
  Setback rowFor(@Nullable String id, @Nullable KnownGpu gpu, long began, long now) {
    Setback shared = sharedWith(id != null, gpu, began, now);
    if (shared != null) {
      return shared;
    }
    Setback row = new Setback(id, gpu, now, application.on(gpu));
    if (gpu != null) {
      row.successesSinceLast =
          row.successesBefore
              - on(gpu).stream().mapToLong(last -> last.successesBefore).max().orElse(0);
      recent.add(row);
      application.setbacks++;
      byGpu.computeIfAbsent(gpu, key -> new ArrayList<>()).add(row);
    }
    if (recent.size() > MAX_SETBACKS) {
      drop(recent.iterator().next());
    }
    return row;
  }

  @Nullable Setback sharedWith(boolean isFault, @Nullable KnownGpu gpu, long began, long now) {
    List<Setback> before = on(gpu);
    Setback last = before.isEmpty() ? null : before.get(before.size() - 1);
    return last != null
            && (last.id != null) == isFault
            && began < last.at
            && now - last.at <= SHARED_MILLIS
        ? last
        : null;
  }

  Try add(Setback row, Partition partition, Incident.Task task) {
    Tally tally = partition.equals(Partition.START) ? application : tallyOf(partition.stage);
    tally.setbacks += tally.equals(application) || row.tallies().contains(tally) ? 0 : 1;
    Try ended = new Try(row, partition, tally, task);
    row.tries.add(ended);
    open.computeIfAbsent(partition, key -> new ArrayList<>()).add(ended);
    if (triesOf(partition).size() > 1 && !partition.equals(Partition.START)) {
      repeated.put(partition, null);
    }
    return ended;
  }

  /** Spark's events can come after an executor's word of the same task, so they go by its id. */
  void started(Partition partition, String executorId, long taskId) {
    List<Try> tries = triesOf(partition);
    if (repeated.containsKey(partition) && tries.get(tries.size() - 1).task.taskId < taskId) {
      repeated.put(partition, executorId);
    }
  }

  /** A try that it took with it may be in no incident, as one is that was waiting for its turn. */
  void lost(String executorId) {
    repeated.replaceAll((partition, on) -> executorId.equals(on) ? null : on);
  }

  /** Returns the rows whose work has now all succeeded. */
  Set<Setback> succeeded(Partition partition, @Nullable KnownGpu gpu) {
    if (gpu != null) {
      application.add(gpu);
      tallyOf(partition.stage).add(gpu);
    }
    Set<Setback> passed = new LinkedHashSet<>();
    for (Partition settled : Arrays.asList(partition, Partition.START)) {
      for (Try earlier : triesOf(settled)) {
        earlier.succeeded = true;
        earlier.succeededElsewhere = gpu != null && !gpu.equals(earlier.setback.gpu);
        passed.add(earlier.setback);
      }
      open.remove(settled);
      repeated.remove(settled);
    }
    passed.removeIf(row -> !row.hasPassed());
    return passed;
  }

  private Tally tallyOf(int stage) {
    return byStage.computeIfAbsent(stage, key -> new Tally());
  }

  List<Try> triesOf(Partition partition) {
    return open.getOrDefault(partition, Collections.emptyList());
  }

  /** The partitions that have failed more than once since they last succeeded. */
  Set<Partition> repeated() {
    return repeated.keySet();
  }

  /** Those of them whose next attempt has yet to start. */
  Stream<Partition> awaitingRetry() {
    return repeated.keySet().stream().filter(partition -> repeated.get(partition) == null);
  }

  /** Oldest first. */
  List<Setback> on(@Nullable KnownGpu gpu) {
    return byGpu.getOrDefault(gpu, Collections.emptyList());
  }

  Stream<Setback> all() {
    return recent.stream();
  }

  /** A GPU or a partition has taken the blame for these rows, so they count against no other. */
  void explain(Predicate<Setback> which) {
    for (Setback row : recent.stream().filter(which).collect(toList())) {
      row.isExplained = true;
      retract(row);
    }
    // What Spark has charged still counts toward its own limit.
    open.values()
        .forEach(
            tries ->
                tries.removeIf(
                    one ->
                        (one.strikes || one.partition.equals(Partition.START))
                            && which.test(one.setback)));
    open.values().removeIf(List::isEmpty);
    repeated.keySet().retainAll(open.keySet());
  }

  /** Work that never succeeded says nothing against its GPU. */
  void stagesEnded(Set<Integer> stages) {
    byStage.keySet().removeAll(stages);
    for (Partition partition : new ArrayList<>(open.keySet())) {
      if (stages.contains(partition.stage)) {
        triesOf(partition).forEach(one -> retract(one.setback));
        open.remove(partition);
        repeated.remove(partition);
      }
    }
  }

  void forget(long before, Predicate<KnownGpu> gone) {
    recent.stream().filter(row -> row.at <= before).collect(toList()).forEach(this::drop);
    open.computeIfPresent(
        Partition.START,
        (start, tries) -> {
          tries.removeIf(one -> one.setback.at <= before);
          return tries.isEmpty() ? null : tries;
        });

    application.successes.keySet().removeIf(gone);
  }

  private void retract(Setback row) {
    if (recent.contains(row)) {
      Stream.concat(Stream.of(application), row.tallies().stream())
          .distinct()
          .forEach(tally -> tally.setbacks--);
      drop(row);
    }
  }

  private void drop(Setback row) {
    recent.remove(row);
    byGpu.computeIfPresent(
        row.gpu, (gpu, rows) -> rows.remove(row) && rows.isEmpty() ? null : rows);
  }
}
