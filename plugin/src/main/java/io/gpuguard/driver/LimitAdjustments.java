package io.gpuguard.driver;

import io.gpuguard.driver.SparkLimits.Budget;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.LimitInternals;
import io.gpuguard.support.BestEffort;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.IntSupplier;
import org.apache.spark.SparkContext;

/**
 * Raises Spark's limits on executor failures and stage attempts by what each halt uses up. Nothing
 * changes before the first halt, and other failures count against the limits as they always do.
 */
final class LimitAdjustments {
  private final SparkLimits limits;
  private final SparkContext spark;
  private final Features features;
  private final IntSupplier haltsInOldestJob;
  private final Consumer<String> log;
  private final BestEffort budget =
      new BestEffort("can't keep halts from counting toward Spark's limit on executor failures");
  private int attemptsAdded;
  private boolean logged;

  LimitAdjustments(
      SparkLimits limits,
      SparkContext spark,
      Features features,
      IntSupplier haltsInOldestJob,
      Consumer<String> log) {
    this.limits = limits;
    this.spark = spark;
    this.features = features;
    this.haltsInOldestJob = haltsInOldestJob;
    this.log = log;
  }

  /** Call before Spark hears of the executor's end. */
  void halted(String executorId) {
    List<String> changes = new ArrayList<>();
    if (limits.adjustsStageAttempts && allowStageAttempts()) {
      changes.add(
          SparkLimits.STAGE_ATTEMPTS + " is one higher for each halt that a running job has met");
    }
    if (limits.budget == Budget.EXEMPT_PODS
        && budget.run(() -> LimitInternals.exemptPod(spark, executorId))) {
      changes.add("halts don't count toward " + limits.budgetKey);
    } else if (limits.budget == Budget.RAISED_AT_EACH_HALT
        && budget.run(() -> LimitInternals.addOneToYarnsBudget())) {
      changes.add(limits.budgetKey + " is one higher for each halt");
    }
    if (!logged && !changes.isEmpty()) {
      logged = true;
      log.accept("spark.gpuGuard.adjustSparkLimits: " + String.join(", and ", changes) + ".");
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
    int halts = haltsInOldestJob.getAsInt();
    return features.run(
        Feature.LIMITS,
        () -> {
          LimitInternals.addStageAttempts(spark, halts - attemptsAdded);
          attemptsAdded = halts;
        });
  }
}
