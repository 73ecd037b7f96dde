package io.gpuguard.policy;

import static java.util.stream.Collectors.toList;
import static java.util.stream.Collectors.toSet;

import io.gpuguard.config.Settings;
import io.gpuguard.policy.Executors.Executor;
import io.gpuguard.policy.KnownGpus.KnownGpu;
import io.gpuguard.protocol.ExecutorStatus.Duty;
import io.gpuguard.record.Health;
import io.gpuguard.record.Quarantine;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Carries out the rulings on GPUs: quarantines them, and pauses and parks their executors. */
final class GpuRulings {
  private static final Logger LOG = LoggerFactory.getLogger(GpuRulings.class);

  /**
   * How long a new executor waits for the incident directory to be read, or for enough other GPUs
   * to register that its own can be left out.
   */
  static final long PATIENCE_MILLIS = 10_000;

  private final Settings settings;
  private final Scheduler scheduler;
  private final Actions actions;
  private final Outcomes table;
  private final Jobs jobs;
  private final Executors executors;
  private final Quarantines quarantines;
  final Capacity capacity;
  private Set<KnownGpu> paused = new HashSet<>();
  private final Map<Partition, Set<String>> keptOff = new HashMap<>();
  private final Set<KnownGpu> toCompare = new LinkedHashSet<>();
  private final Set<KnownGpu> awaitingProof = new LinkedHashSet<>();
  private boolean othersHeardFrom;

  GpuRulings(
      Settings settings,
      Scheduler scheduler,
      Actions actions,
      Outcomes table,
      Jobs jobs,
      Executors executors,
      KnownGpus gpus,
      Quarantines quarantines) {
    this.settings = settings;
    this.scheduler = scheduler;
    this.actions = actions;
    this.table = table;
    this.jobs = jobs;
    this.executors = executors;
    this.quarantines = quarantines;
    capacity = new Capacity(scheduler, executors, gpus, quarantines);
    othersHeardFrom = !settings.obeysOperators;
  }

  /**
   * Quarantines a GPU on evidence, even if it is the last one. Does nothing if the evidence is
   * null.
   */
  void quarantineOnEvidence(KnownGpu gpu, @Nullable String evidence, @Nullable Health health) {
    if (evidence != null && settings.judgesGpus && !quarantines.hasEvidenceAgainst(gpu)) {
      Quarantine record = gpu.record(Quarantine.QUARANTINE, evidence);
      record.health = health;
      quarantines.imposeOnEvidence(gpu, record);
      takeOutOfUse(gpu);
    }
  }

  private void takeOutOfUse(KnownGpu gpu) {
    table.discount(row -> gpu.equals(row.gpu));
    changeAllStates();
  }

  /**
   * Call when the GPU has a new failure. A GPU that is losing executors is compared with the others
   * at once, and not at the next tick.
   */
  void changed(GpuFailure row, long now) {
    KnownGpu gpu = row.gpu;
    if (gpu != null && settings.judgesGpus) {
      toCompare.add(gpu);
      if (row.lostAnExecutor) {
        compare(Arrays.asList(gpu), now);
      }
    }
  }

  private void compare(List<KnownGpu> some, long now) {
    for (KnownGpu gpu : some) {
      List<GpuFailure> proof = Outliers.proof(table, gpu);
      boolean awaits = proof.isEmpty() && Outliers.awaitsProof(table, gpu);
      boolean affordable =
          (awaits || !proof.isEmpty())
              && !quarantines.holds(gpu)
              && !capacity.affordable(Arrays.asList(gpu), now).isEmpty();
      LOG.debug(
          "Compared {}: {} recent failures and {} successes there, and {} failures and {} successes on the other GPUs. {}",
          gpu,
          table.on(gpu).size(),
          table.application.successes.on(gpu),
          table.application.failures.beside(gpu),
          table.application.successes.beside(gpu),
          !awaits && proof.isEmpty()
              ? "It does not stand out."
              : !affordable
                  ? "It stands out, but is already quarantined or can't be spared."
                  : awaits
                      ? "It is paused until its failed work has succeeded elsewhere."
                      : "It is quarantined.");
      awaitingProof.remove(gpu);
      if (affordable && awaits) {
        awaitingProof.add(gpu);
      } else if (affordable) {
        Quarantine record = gpu.record(Quarantine.QUARANTINE, Outliers.explain(proof));
        record.onSuspicion = true;
        record.tries =
            proof.size()
                + table.application.successes.on(gpu)
                - proof.get(proof.size() - 1).successesBefore;
        record.health = proof.get(0).health;
        quarantines.imposeByComparison(
            gpu, record, proof.stream().anyMatch(row -> row.lostAnExecutor), now);
        takeOutOfUse(gpu);
      }
    }
  }

  void applySharedQuarantines(List<Quarantine> records, long now) {
    othersHeardFrom = true;
    quarantines.shared.replace(records);
    tick(now);
  }

  void tick(long now) {
    quarantines.expire(now);
    toCompare.addAll(awaitingProof);
    compare(new ArrayList<>(toCompare), now);
    toCompare.clear();
    List<KnownGpu> inQuestion =
        executors.gpusInUse().stream().filter(quarantines::isInQuestion).collect(toList());
    capacity.affordable(inQuestion, now).forEach(quarantines::spare);
    placeAllRetries(now);
    changeAllStates();
  }

  /** Decides anew where every partition that has failed may run. */
  void placeAllRetries(long now) {
    if (settings.quarantines) {
      pause(now);
      Set<Partition> all = new HashSet<>(keptOff.keySet());
      all.addAll(table.repeated());
      all.forEach(partition -> placeRetry(partition, now));
    }
  }

  /**
   * Call when the partition has a new outcome. It keeps the partition off the GPUs where it has
   * failed, and no other task waits. The exclusion stays while an attempt runs elsewhere, since
   * that attempt may be lost.
   */
  void placeRetry(Partition partition, long now) {
    boolean waits =
        settings.quarantines
            && table.repeated().contains(partition)
            && !jobs.stage(partition.stage).barrier;
    if (waits || keptOff.containsKey(partition)) {
      Set<KnownGpu> avoided = waits ? toAvoid(partition, paused, now) : Collections.emptySet();
      Set<String> ids =
          executors
              .all()
              .filter(e -> !Collections.disjoint(e.gpus, avoided))
              .map(e -> e.id)
              .collect(toSet());
      Set<String> before = ids.isEmpty() ? keptOff.remove(partition) : keptOff.put(partition, ids);
      if (!ids.equals(before == null ? Collections.emptySet() : before)) {
        actions.keepOff(partition.stage, partition.index, ids);
      }
    }
  }

  private Set<KnownGpu> toAvoid(Partition partition, Set<KnownGpu> unusable, long now) {
    return RetryPlacement.toAvoid(
        table,
        table.attemptsOf(partition),
        settings,
        avoided -> {
          Set<KnownGpu> without = new HashSet<>(unusable);
          without.addAll(avoided);
          return canRun(partition, without, now);
        },
        now);
  }

  /**
   * Whole executors are paused only after faults: for a barrier stage, whose ranks Spark places
   * together, and while a GPU that has lost executors waits to see whether their work succeeds
   * elsewhere.
   */
  private void pause(long now) {
    Set<KnownGpu> wanted = new HashSet<>();
    table
        .awaitingRetry()
        .filter(partition -> jobs.stage(partition.stage).barrier)
        .filter(
            partition -> table.attemptsOf(partition).stream().anyMatch(one -> one.fault != null))
        .forEach(partition -> wanted.addAll(toAvoid(partition, wanted, now)));
    for (KnownGpu gpu : awaitingProof) {
      boolean added = wanted.add(gpu);
      Stream<GpuFailure.Attempt> open =
          table.on(gpu).stream()
              .flatMap(row -> row.attempts.stream())
              .filter(one -> !one.succeeded);
      if (added && !open.allMatch(one -> canRun(one.partition, wanted, now))) {
        wanted.remove(gpu);
      }
    }
    if (!wanted.equals(paused)) {
      paused = wanted;
      changeAllStates();
    }
  }

  boolean canRun(Partition partition, Set<KnownGpu> without, long now) {
    Set<KnownGpu> noUse = new HashSet<>(without);
    // A GPU whose executors keep dying before their first task is no alternative for the partition.
    table.attemptsOf(Partition.START).forEach(one -> noUse.add(one.failure.gpu));
    return settings.quarantines && capacity.hasRoom(jobs.stage(partition.stage), noUse, now);
  }

  /** Ends the pauses and the quarantines by comparison, and describes the GPUs that came back. */
  List<String> giveBack(long now) {
    List<String> back = paused.stream().map(gpu -> gpu + ": it was paused.").collect(toList());
    table.discount(row -> paused.contains(row.gpu));
    back.addAll(quarantines.giveBack(executors.gpusInUse()));
    tick(now);
    return back;
  }

  private void changeAllStates() {
    executors.all().collect(toList()).forEach(this::changeState);
  }

  private void changeState(Executor executor) {
    KnownGpu held = executor.gpus.stream().filter(quarantines::holds).findFirst().orElse(null);
    ExecutorState wanted =
        held != null
            ? quarantines.holdsBriefly(held) ? ExecutorState.PARKED_BRIEFLY : ExecutorState.PARKED
            : Collections.disjoint(executor.gpus, paused)
                ? ExecutorState.WORKING
                : ExecutorState.PAUSED;
    ExecutorState from = executor.state;
    // Spark can't take a parked executor back. One that was parked in mid-task finishes first.
    if (!settings.quarantines
        || wanted == from
        || (from == ExecutorState.PARKED && scheduler.isAtWork(executor.id))) {
      return;
    } else if (from == ExecutorState.PARKED) {
      executors.left(executor.id);
    }
    executor.state = wanted;
    actions.changeState(
        executor.id,
        from,
        wanted,
        held != null
            ? "spark-gpu-guard has quarantined " + quarantines.describe(held)
            : "work that has failed on " + executor.gpu() + " is to be tried on another GPU.");
  }

  Duty assign(Executor executor, long now) {
    changeState(executor);
    if (executor.status.starting) {
      placeAllRetries(now);
    }
    boolean undecided =
        now - executor.joinedAt < PATIENCE_MILLIS
            && executor.gpus.stream()
                .anyMatch(gpu -> !othersHeardFrom || quarantines.isInQuestion(gpu));
    if (executor.state == ExecutorState.PARKED) {
      return Duty.PARK;
    }
    return executor.status.starting && (undecided || executor.state != ExecutorState.WORKING)
        ? Duty.WAIT
        : Duty.WORK;
  }
}
