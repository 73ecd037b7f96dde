package io.gpuguard.driver;

import io.gpuguard.driver.SparkLimits.Budget;
import io.gpuguard.spark.LimitInternals;
import io.gpuguard.support.Optionally;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.IntSupplier;

/**
 * Gives back what each halt would spend of Spark's limits. Nothing changes before the first halt,
 * and failures of any other kind have as little room as ever.
 */
final class Allowances {
  private final SparkLimits limits;
  private final LimitInternals internals;
  private final IntSupplier haltsInOldestJob;
  private final Consumer<String> log;
  private final Optionally stages =
      new Optionally("can't keep halts from counting toward " + SparkLimits.STAGE_ATTEMPTS);
  private final Optionally budget =
      new Optionally("can't keep halts from counting toward Spark's limit on executor failures");
  private int attemptsAdded;
  private boolean logged;

  Allowances(
      SparkLimits limits,
      LimitInternals internals,
      IntSupplier haltsInOldestJob,
      Consumer<String> log) {
    this.limits = limits;
    this.internals = internals;
    this.haltsInOldestJob = haltsInOldestJob;
    this.log = log;
  }

  /** Call before Spark hears of the executor's end. */
  synchronized void halted(String executorId) {
    List<String> changes = new ArrayList<>();
    if (limits.adjustsStageAttempts && allowStageAttempts()) {
      changes.add(
          SparkLimits.STAGE_ATTEMPTS + " is one higher for each halt that a running job has met");
    }
    if (limits.budget == Budget.EXEMPT_PODS && budget.run(() -> internals.exemptPod(executorId))) {
      changes.add("halts don't count toward " + limits.budgetKey);
    } else if (limits.budget == Budget.RAISED_AT_EACH_HALT
        && budget.run(internals::addOneToYarnsBudget)) {
      changes.add(limits.budgetKey + " is one higher for each halt");
    }
    if (!logged && !changes.isEmpty()) {
      logged = true;
      log.accept("spark.gpuGuard.adjustSparkLimits: " + String.join(", and ", changes) + ".");
    }
  }

  /** Takes back the attempts that only jobs which have ended needed. */
  synchronized void tick() {
    if (attemptsAdded > 0) {
      allowStageAttempts();
    }
  }

  /** A halt costs a stage one attempt at most, and Spark has one limit for all stages. */
  private boolean allowStageAttempts() {
    int halts = haltsInOldestJob.getAsInt();
    return stages.run(
        () -> {
          internals.addStageAttempts(halts - attemptsAdded);
          attemptsAdded = halts;
        });
  }
}
