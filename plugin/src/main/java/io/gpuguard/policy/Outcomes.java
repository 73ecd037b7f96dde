package io.gpuguard.policy;

import static java.util.stream.Collectors.toCollection;
import static java.util.stream.Collectors.toList;

import io.gpuguard.config.Settings;
import io.gpuguard.policy.GpuFailure.Attempt;
import io.gpuguard.record.Incident;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The table that every ruling is made from: which partitions ran on which GPU, and how each attempt
 * ended. It decides nothing itself.
 */
final class Outcomes {
  private static final int MAX_FAILURES = 1000;

  /**
   * A task that was already running at a GPU's last failure, and fails this soon after it, is taken
   * to have the same cause.
   */
  private static final long SHARED_MILLIS = 10_000;

  /** A count for each GPU, and their total. */
  static final class ByGpu {
    private final Map<@Nullable KnownGpu, Long> counts = new HashMap<>();
    private long total;

    long on(@Nullable KnownGpu gpu) {
      return counts.getOrDefault(gpu, 0L);
    }

    long beside(@Nullable KnownGpu gpu) {
      return total - on(gpu);
    }

    private void add(@Nullable KnownGpu gpu, long count) {
      counts.merge(gpu, count, Long::sum);
      total += count;
    }

    private void forget(Predicate<KnownGpu> gone) {
      counts.keySet().removeIf(gpu -> gpu != null && gone.test(gpu));
    }
  }

  /** Successes and failures by GPU, for one stage or for the whole application. */
  static final class Counts {
    final ByGpu successes = new ByGpu();
    final ByGpu failures = new ByGpu();

    /** Of a stage: whether a partition has faulted alone, and how many suspects have succeeded. */
    boolean faultedAlone;

    int suspectsCleared;
  }

  final Counts application = new Counts();
  private final Map<Integer, Counts> byStage = new HashMap<>();
  private final Set<GpuFailure> recent = new LinkedHashSet<>();

  /** Each partition's tries since it last succeeded, oldest first. */
  private final Map<Partition, List<Attempt>> open = new HashMap<>();

  /**
   * The partitions that have failed more than once, each with the executor of its next attempt, or
   * null before that starts.
   */
  private final Map<Partition, @Nullable String> repeated = new LinkedHashMap<>();

  /** Returns the row for work that had begun at that time and has just failed. */
  GpuFailure rowFor(@Nullable String id, @Nullable KnownGpu gpu, long began, long now) {
    GpuFailure shared = sharedWith(id != null, gpu, began, now);
    if (shared != null) {
      return shared;
    }
    GpuFailure row = new GpuFailure(id, gpu, now, application.successes.on(gpu));
    if (gpu != null) {
      row.successesSinceLast =
          row.successesBefore
              - on(gpu).stream().mapToLong(last -> last.successesBefore).max().orElse(0);
      recent.add(row);
      application.failures.add(gpu, 1);
    }
    if (recent.size() > MAX_FAILURES) {
      recent.remove(recent.iterator().next());
    }
    return row;
  }

  @Nullable GpuFailure sharedWith(boolean isFault, @Nullable KnownGpu gpu, long began, long now) {
    List<GpuFailure> before = on(gpu);
    GpuFailure last = before.isEmpty() ? null : before.get(before.size() - 1);
    return last != null
            && (last.id != null) == isFault
            && began < last.at
            && now - last.at <= SHARED_MILLIS
        ? last
        : null;
  }

  /** A task attempt is entered once, however many of its processes have had an incident. */
  Attempt add(GpuFailure row, Partition partition, Incident.Task task) {
    for (Attempt known : attemptsOf(partition)) {
      if (known.task.taskId == task.taskId && !partition.equals(Partition.START)) {
        known.task = task;
        return known;
      }
    }
    Counts tally = partition.equals(Partition.START) ? application : tallyOf(partition.stage);
    if (!tally.equals(application) && !row.tallies().contains(tally)) {
      tally.failures.add(row.gpu, 1);
    }
    Attempt ended = new Attempt(row, partition, tally, task);
    row.attempts.add(ended);
    open.computeIfAbsent(partition, key -> new ArrayList<>()).add(ended);
    if (attemptsOf(partition).size() > 1 && !partition.equals(Partition.START)) {
      repeated.put(partition, null);
    }
    return ended;
  }

  /**
   * Spark's event can arrive after the executor's own report of the same task, so attempts are
   * matched by task id.
   */
  void started(Partition partition, String executorId, long taskId) {
    List<Attempt> attempts = attemptsOf(partition);
    if (repeated.containsKey(partition) && attempts.get(attempts.size() - 1).task.taskId < taskId) {
      repeated.put(partition, executorId);
    }
  }

  /**
   * Marks the lost executor's attempts as waiting again. An attempt that had not yet begun is in no
   * incident.
   */
  void lost(String executorId) {
    repeated.replaceAll((partition, on) -> executorId.equals(on) ? null : on);
  }

  /** Returns the rows whose work has now all succeeded. */
  Set<GpuFailure> succeeded(Partition partition, @Nullable KnownGpu gpu) {
    if (gpu != null) {
      application.successes.add(gpu, 1);
      tallyOf(partition.stage).successes.add(gpu, 1);
    }
    if (strikes(partition).size() >= Settings.STRIKES_TO_SUSPECT) {
      tallyOf(partition.stage).suspectsCleared++;
    }
    Set<GpuFailure> passed = new LinkedHashSet<>();
    for (Partition settled : Arrays.asList(partition, Partition.START)) {
      for (Attempt earlier : attemptsOf(settled)) {
        earlier.succeeded = true;
        earlier.succeededElsewhere = gpu != null && !gpu.equals(earlier.failure.gpu);
        passed.add(earlier.failure);
      }
      open.remove(settled);
      repeated.remove(settled);
    }
    passed.removeIf(row -> !row.hasPassed());
    return passed;
  }

  private Counts tallyOf(int stage) {
    return byStage.computeIfAbsent(stage, key -> new Counts());
  }

  /** One cleared suspect may only have been a faulting partition's neighbour. */
  boolean faultsOnlyInCompany(int stage) {
    Counts tally = byStage.get(stage);
    return tally != null && !tally.faultedAlone && tally.suspectsCleared > 1;
  }

  boolean has(Partition partition, Incident.Task task) {
    return attemptsOf(partition).stream().anyMatch(one -> one.task.taskId == task.taskId);
  }

  List<Attempt> attemptsOf(Partition partition) {
    return open.getOrDefault(partition, Collections.emptyList());
  }

  List<Attempt> strikes(Partition partition) {
    return attemptsOf(partition).stream().filter(one -> one.strikes).collect(toList());
  }

  /**
   * The GPUs on which an executor has died before its first task, since any task last succeeded.
   */
  Set<KnownGpu> gpusThatFailToStart() {
    return attemptsOf(Partition.START).stream()
        .map(one -> one.failure.gpu)
        .collect(toCollection(HashSet::new));
  }

  /** The partitions that have failed more than once since they last succeeded. */
  Set<Partition> repeated() {
    return repeated.keySet();
  }

  /** The partitions that have failed more than once and whose next attempt has yet to start. */
  Stream<Partition> awaitingRetry() {
    return repeated.keySet().stream().filter(partition -> repeated.get(partition) == null);
  }

  /** Oldest first. */
  List<GpuFailure> on(@Nullable KnownGpu gpu) {
    return all().filter(row -> Objects.equals(row.gpu, gpu)).collect(toList());
  }

  Stream<GpuFailure> all() {
    return recent.stream();
  }

  /** Stops counting these failures, because a GPU or a partition has taken the blame for them. */
  void discount(Predicate<GpuFailure> which) {
    for (GpuFailure row : recent.stream().filter(which).collect(toList())) {
      row.isExplained = true;
      retract(row);
    }
    // Failures that Spark has counted still count toward spark.task.maxFailures.
    forgetAttempts(
        one -> (one.strikes || one.partition.equals(Partition.START)) && which.test(one.failure));
  }

  /** Work that never succeeded says nothing against its GPU. */
  void stagesEnded(Set<Integer> stages) {
    byStage.keySet().removeAll(stages);
    Predicate<Attempt> ended = one -> stages.contains(one.partition.stage);
    open.values().stream().flatMap(List::stream).filter(ended).forEach(one -> retract(one.failure));
    forgetAttempts(ended);
  }

  void forget(long before, Predicate<KnownGpu> gone) {
    recent.removeIf(row -> row.at <= before);
    forgetAttempts(one -> one.partition.equals(Partition.START) && one.failure.at <= before);
    application.successes.forget(gone);
    application.failures.forget(gone);
  }

  private void forgetAttempts(Predicate<Attempt> which) {
    open.values().forEach(attempts -> attempts.removeIf(which));
    open.values().removeIf(List::isEmpty);
    repeated.keySet().retainAll(open.keySet());
  }

  private void retract(GpuFailure row) {
    if (recent.remove(row)) {
      Stream.concat(Stream.of(application), row.tallies().stream())
          .distinct()
          .forEach(tally -> tally.failures.add(row.gpu, -1));
    }
  }
}
