package io.gpuguard.spark;

import java.lang.reflect.Field;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArraySet;
import java.util.function.Predicate;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.DAGScheduler;
import org.apache.spark.scheduler.DAGSchedulerEvent;
import org.apache.spark.scheduler.DAGSchedulerEventProcessLoop;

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
}
