package io.gpuguard.driver;

import io.gpuguard.driver.SparkLimits.Budget;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.LimitInternals;
import io.gpuguard.support.BestEffort;
import java.util.ArrayList;
import java.util.List;

/**
 * Raises Spark's limits on executor failures and stage attempts by what each halt uses up. Nothing
 * changes before the first halt, and other failures count against the limits as they always do.
 */
final class LimitAdjustments {
  private final ThisDriver driver;
  private final BestEffort budget =
      new BestEffort("can't keep halts from counting toward Spark's limit on executor failures");
  private int attemptsAdded;
  private boolean logged;

  LimitAdjustments(ThisDriver driver) {
    this.driver = driver;
  }

  /** Call before Spark hears of the executor's end. */
  void halted(String executorId) {
    List<String> changes = new ArrayList<>();
    if (driver.limits.adjustsStageAttempts && allowStageAttempts()) {
      changes.add(
          SparkLimits.STAGE_ATTEMPTS + " is one higher for each halt that a running job has met");
    }
    if (driver.limits.budget == Budget.EXEMPT_PODS
        && budget.run(() -> LimitInternals.exemptPod(driver.spark, executorId))) {
      changes.add("halts don't count toward " + driver.limits.budgetKey);
    } else if (driver.limits.budget == Budget.RAISED_AT_EACH_HALT
        && budget.run(() -> LimitInternals.addOneToYarnsBudget())) {
      changes.add(driver.limits.budgetKey + " is one higher for each halt");
    }
    if (!logged && !changes.isEmpty()) {
      logged = true;
      driver.records.warn(
          "spark.gpuGuard.adjustSparkLimits: " + String.join(", and ", changes) + ".");
    }
  }

  /** Takes back the attempts that only jobs which have ended needed. */
  void tick() {
    if (attemptsAdded > 0) {
      allowStageAttempts();
    }
  }

  /** A halt costs a stage one attempt at most, and Spark has one limit for all stages. */
  private boolean allowStageAttempts() {
    int halts = driver.policy.haltsInOldestJob();
    return driver.features.run(
        Feature.LIMITS,
        () -> {
          LimitInternals.addStageAttempts(driver.spark, halts - attemptsAdded);
          attemptsAdded = halts;
        });
  }
}
