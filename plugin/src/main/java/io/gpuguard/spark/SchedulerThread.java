package io.gpuguard.spark;

import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.TaskSet;
import org.jspecify.annotations.Nullable;
import org.objenesis.ObjenesisHelper;
import scala.Option;

/**
 * Runs work on the DAG scheduler's thread, the only one that may read its maps. Spark has no event
 * for that. It does ask a failed task set for its stage there, and ignores a stage that it doesn't
 * know.
 */
public final class SchedulerThread {
  private static final class Carrier extends TaskSet {
    private @Nullable Runnable work;

    /** Never called, because its parameters differ between releases. */
    @SuppressWarnings("NullAway")
    private Carrier() {
      super(null, 0, 0, 0, null, 0, null);
    }

    @Override
    public int stageId() {
      Runnable once = work;
      work = null;
      if (once != null) {
        once.run();
      }
      return -1;
    }

    @Override
    public String toString() {
      return "spark-gpu-guard's errand";
    }
  }

  private SchedulerThread() {}

  /** The work must not throw: Spark would stop the application. */
  public static void post(SparkContext spark, Runnable work) {
    Carrier carrier = ObjenesisHelper.newInstance(Carrier.class);
    carrier.work = work;
    spark.dagScheduler().taskSetFailed(carrier, "", Option.empty());
  }
}
