package io.gpuguard.driver.fleet;

import io.gpuguard.driver.policy.Policy;
import io.gpuguard.incident.Ledger;
import io.gpuguard.incident.Quarantine;
import io.gpuguard.support.Threads;
import java.time.Instant;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Predicate;

/** Tells the policy what the shared directory says now. Terms run out even if it can't be read. */
public final class SharedQuarantines {
  private final FleetWatch watch;
  private final Policy policy;
  private final Predicate<Quarantine> isOwn;
  private Set<String> ownReleased = new HashSet<>();

  public SharedQuarantines(FleetWatch watch, Policy policy, Predicate<Quarantine> isOwn) {
    this.watch = watch;
    this.policy = policy;
    this.isOwn = isOwn;
  }

  public void tick() {
    Ledger ledger = watch.latest();
    if (ledger == null) {
      return;
    }
    Set<String> released = new HashSet<>();
    for (Quarantine record : ledger.of(Quarantine.QUARANTINE)) {
      if (ledger.wasReleased(record) && isOwn.test(record)) {
        released.add(record.id);
        if (!ownReleased.contains(record.id)) {
          policy.operatorReleased(record);
        }
      }
    }
    ownReleased = released;
    List<Quarantine> others = ledger.inForce(Instant.now());
    others.removeIf(isOwn);
    policy.othersWithhold(others, Threads.now());
  }
}
