package io.gpuguard.spark;

import java.lang.reflect.Field;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArraySet;
import java.util.function.Predicate;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.DAGScheduler;
import org.apache.spark.scheduler.DAGSchedulerEvent;
import org.apache.spark.scheduler.DAGSchedulerEventProcessLoop;
import org.apache.spark.scheduler.TaskSet;
import org.jspecify.annotations.Nullable;
import org.objenesis.ObjenesisHelper;
import scala.Option;

/** Sees each event on its way to the DAG scheduler, and can keep one from it. */
public final class SchedulerTap extends DAGSchedulerEventProcessLoop {
  private static final Field LOOP = Reflect.declared(DAGScheduler.class, "eventProcessLoop");

  private final DAGSchedulerEventProcessLoop real;
  private final Set<Predicate<Object>> filters = new CopyOnWriteArraySet<>();

  private SchedulerTap(DAGScheduler scheduler) {
    super(scheduler);
    real = scheduler.eventProcessLoop();
  }

  /** The filter returns whether the event may pass. Adding the same one again does nothing. */
  public static synchronized void add(SparkContext spark, Predicate<Object> filter)
      throws IllegalAccessException {
    DAGScheduler scheduler = spark.dagScheduler();
    if (!(scheduler.eventProcessLoop() instanceof SchedulerTap)) {
      LOOP.set(scheduler, new SchedulerTap(scheduler));
    }
    ((SchedulerTap) scheduler.eventProcessLoop()).filters.add(filter);
  }

  @Override
  public void post(DAGSchedulerEvent event) {
    if (filters.stream().allMatch(filter -> filter.test(event))) {
      real.post(event);
    }
  }

  @Override
  public void stop() {
    real.stop();
  }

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

  /**
   * Only the DAG scheduler's thread may read its maps, and Spark has no event for that. It does ask
   * a failed task set for its stage there, and ignores a stage that it doesn't know. The work must
   * not throw: Spark would stop the application.
   */
  public static void runOnItsThread(SparkContext spark, Runnable work) {
    Carrier carrier = ObjenesisHelper.newInstance(Carrier.class);
    carrier.work = work;
    spark.dagScheduler().taskSetFailed(carrier, "", Option.empty());
  }
}
