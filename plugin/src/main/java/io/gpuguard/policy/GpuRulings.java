package io.gpuguard.policy;

import static io.gpuguard.policy.RetryPlacement.toAvoid;
import static java.util.stream.Collectors.toList;
import static java.util.stream.Collectors.toSet;

import io.gpuguard.policy.Executors.Executor;
import io.gpuguard.protocol.ExecutorStatus.Duty;
import io.gpuguard.record.Health;
import io.gpuguard.record.Quarantine;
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

  private final Application app;
  private Set<KnownGpu> paused = new HashSet<>();
  private final Map<Partition, Set<String>> keptOff = new HashMap<>();
  private final Set<KnownGpu> toCompare = new LinkedHashSet<>();
  private final Set<KnownGpu> awaitingProof = new LinkedHashSet<>();
  private boolean othersHeardFrom;

  GpuRulings(Application app) {
    this.app = app;
    othersHeardFrom = !app.settings.obeysOperators;
  }

  /**
   * Quarantines a GPU on evidence, even if it is the last one. Does nothing if the evidence is
   * null.
   */
  void quarantineOnEvidence(KnownGpu gpu, @Nullable String evidence, @Nullable Health health) {
    if (evidence != null && app.settings.judgesGpus && !gpu.isConvicted()) {
      Quarantine record = gpu.record(evidence);
      record.health = health;
      gpu.evidence = record;
      takeOutOfUse(gpu, record, null);
    }
  }

  private void takeOutOfUse(KnownGpu gpu, Quarantine record, @Nullable Long term) {
    record.kind = app.settings.quarantines ? Quarantine.QUARANTINE : Quarantine.WOULD_QUARANTINE;
    app.actions.announce(record, term);
    app.table.discount(row -> gpu.equals(row.gpu));
    changeAllStates();
  }

  /**
   * Call when the GPU has a new failure. A GPU that is losing executors is compared with the others
   * at once, and not at the next tick.
   */
  void changed(GpuFailure row, long now) {
    KnownGpu gpu = row.gpu;
    if (gpu != null && app.settings.judgesGpus) {
      toCompare.add(gpu);
      if (row.lostAnExecutor) {
        compare(gpu, now);
      }
    }
  }

  private void compare(KnownGpu gpu, long now) {
    Outcomes table = app.table;
    List<GpuFailure> proof = Outliers.proof(table, gpu);
    boolean awaits = proof.isEmpty() && Outliers.awaitsProof(table, gpu);
    boolean affordable =
        (awaits || !proof.isEmpty())
            && !gpu.isQuarantined()
            && !app.affordable(Arrays.asList(gpu), now).isEmpty();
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
      Quarantine record = gpu.record(Outliers.explain(proof));
      record.onSuspicion = true;
      record.tries =
          proof.size()
              + table.application.successes.on(gpu)
              - proof.get(proof.size() - 1).successesBefore;
      record.health = proof.get(0).health;
      boolean lostAnExecutor = proof.stream().anyMatch(row -> row.lostAnExecutor);
      long term = gpu.beginTerm(record, lostAnExecutor, app.settings.quarantineTimeout, now);
      takeOutOfUse(gpu, record, term);
    }
  }

  void applySharedQuarantines(List<Quarantine> records, Set<String> released, long now) {
    othersHeardFrom = true;
    app.gpus.all().forEach(gpu -> gpu.release(released));
    app.gpus.shared.replace(records);
    tick(now);
  }

  void tick(long now) {
    app.gpus.all().forEach(gpu -> gpu.expire(now));
    toCompare.addAll(awaitingProof);
    toCompare.forEach(gpu -> compare(gpu, now));
    toCompare.clear();
    List<KnownGpu> inQuestion =
        app.executors.gpusInUse().stream().filter(KnownGpu::isInQuestion).collect(toList());
    app.affordable(inQuestion, now).forEach(gpu -> gpu.obeysOthersComparison = true);
    placeAllRetries(now);
    changeAllStates();
  }

  /** Decides anew where every partition that has failed may run. */
  void placeAllRetries(long now) {
    if (app.settings.quarantines) {
      pause(now);
      Set<Partition> all = new HashSet<>(keptOff.keySet());
      all.addAll(app.table.repeated());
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
        app.settings.quarantines
            && app.table.repeated().contains(partition)
            && !app.jobs.stage(partition.stage).barrier;
    if (waits || keptOff.containsKey(partition)) {
      Set<KnownGpu> avoided = waits ? toAvoid(app, partition, paused, now) : Collections.emptySet();
      Set<String> ids =
          app.executors
              .all()
              .filter(e -> !Collections.disjoint(e.gpus, avoided))
              .map(e -> e.id)
              .collect(toSet());
      Set<String> before = ids.isEmpty() ? keptOff.remove(partition) : keptOff.put(partition, ids);
      if (!ids.equals(before == null ? Collections.emptySet() : before)) {
        app.actions.keepOff(partition.stage, partition.index, ids);
      }
    }
  }

  /**
   * Whole executors are paused only after faults: for a barrier stage, whose ranks Spark places
   * together, and while a GPU that has lost executors waits to see whether their work succeeds
   * elsewhere.
   */
  private void pause(long now) {
    Set<KnownGpu> wanted = new HashSet<>();
    app.table
        .awaitingRetry()
        .filter(partition -> app.jobs.stage(partition.stage).barrier)
        .filter(
            partition ->
                app.table.attemptsOf(partition).stream().anyMatch(one -> one.fault != null))
        .forEach(partition -> wanted.addAll(toAvoid(app, partition, wanted, now)));
    for (KnownGpu gpu : awaitingProof) {
      boolean added = wanted.add(gpu);
      Stream<GpuFailure.Attempt> open =
          app.table.on(gpu).stream()
              .flatMap(row -> row.attempts.stream())
              .filter(one -> !one.succeeded);
      if (added && !open.allMatch(one -> app.canRun(one.partition, wanted, now))) {
        wanted.remove(gpu);
      }
    }
    if (!wanted.equals(paused)) {
      paused = wanted;
      changeAllStates();
    }
  }

  /** Ends the pauses and the quarantines by comparison, and describes the GPUs that came back. */
  List<String> giveBack(long now) {
    List<String> back = paused.stream().map(gpu -> gpu + ": it was paused.").collect(toList());
    app.table.discount(row -> paused.contains(row.gpu));
    List<KnownGpu> compared =
        app.executors.gpusInUse().stream()
            .filter(KnownGpu::isQuarantinedByComparison)
            .collect(toList());
    compared.forEach(gpu -> back.add(gpu.describeQuarantine()));
    compared.forEach(KnownGpu::endTerm);
    app.gpus.shared.overrule(compared);
    tick(now);
    return back;
  }

  private void changeAllStates() {
    app.executors.all().collect(toList()).forEach(this::changeState);
  }

  private void changeState(Executor executor) {
    KnownGpu held = executor.gpus.stream().filter(KnownGpu::isQuarantined).findFirst().orElse(null);
    boolean briefly = held != null && held.isQuarantinedForLessThan(app.settings.quarantineTimeout);
    ExecutorState wanted =
        held != null
            ? briefly ? ExecutorState.PARKED_BRIEFLY : ExecutorState.PARKED
            : Collections.disjoint(executor.gpus, paused)
                ? ExecutorState.WORKING
                : ExecutorState.PAUSED;
    ExecutorState from = executor.state;
    // Spark can't take a parked executor back. One that was parked in mid-task finishes first.
    if (!app.settings.quarantines
        || wanted == from
        || (from == ExecutorState.PARKED && app.scheduler.isAtWork(executor.id))) {
      return;
    } else if (from == ExecutorState.PARKED) {
      app.executors.left(executor.id);
    }
    executor.state = wanted;
    app.actions.changeState(
        executor.id,
        from,
        wanted,
        held != null
            ? "spark-gpu-guard has quarantined " + held.describeQuarantine()
            : "work that has failed on " + executor.gpu() + " is to be tried on another GPU.");
  }

  Duty assign(Executor executor, long now) {
    changeState(executor);
    if (executor.status.starting) {
      placeAllRetries(now);
    }
    boolean undecided =
        now - executor.joinedAt < PATIENCE_MILLIS
            && executor.gpus.stream().anyMatch(gpu -> !othersHeardFrom || gpu.isInQuestion());
    if (executor.state == ExecutorState.PARKED) {
      return Duty.PARK;
    }
    return executor.status.starting && (undecided || executor.state != ExecutorState.WORKING)
        ? Duty.WAIT
        : Duty.WORK;
  }
}
