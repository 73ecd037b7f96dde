package io.gpuguard.driver;

import io.gpuguard.policy.Policy;
import io.gpuguard.record.Ledger;
import io.gpuguard.record.Quarantine;
import io.gpuguard.support.Threads;
import java.time.Instant;
import java.util.Comparator;
import java.util.List;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Tells the policy when the quarantines in the incident directory change. They expire on time even
 * if the directory can't be read.
 */
final class SharedQuarantines {
  private final DirectoryReader watch;
  private final Policy policy;
  private final Predicate<Quarantine> isOwn;

  private @Nullable Ledger told;
  private Instant nextEnd = Instant.MAX;

  SharedQuarantines(DirectoryReader watch, Policy policy, Predicate<Quarantine> isOwn) {
    this.watch = watch;
    this.policy = policy;
    this.isOwn = isOwn;
  }

  void tick() {
    Ledger ledger = watch.latest();
    Instant now = Instant.now();
    if (ledger == null || (ledger.equals(told) && now.isBefore(nextEnd))) {
      return;
    }

    List<Quarantine> others = ledger.inForce(now);
    others.removeIf(isOwn);
    policy.applySharedQuarantines(others, ledger.releasedIds(), Threads.now());
    told = ledger;
    nextEnd =
        others.stream().map(Quarantine::end).min(Comparator.naturalOrder()).orElse(Instant.MAX);
  }
}
