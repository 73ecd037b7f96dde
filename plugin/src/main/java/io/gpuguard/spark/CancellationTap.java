package io.gpuguard.spark;

import java.lang.reflect.Field;
import java.util.Arrays;
import java.util.Collection;
import java.util.stream.IntStream;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.DAGScheduler;
import org.apache.spark.scheduler.DAGSchedulerEvent;
import org.apache.spark.scheduler.DAGSchedulerEventProcessLoop;
import scala.Product;
import scala.Some;

/**
 * Hears each request to cancel. Spark drops one for a job that is between two runs, since it no
 * longer knows that job.
 */
public final class CancellationTap extends DAGSchedulerEventProcessLoop {
  private static final Field LOOP = Reflect.declared(DAGScheduler.class, "eventProcessLoop");

  private final DAGSchedulerEventProcessLoop real;
  private final Collection<BarrierJob> jobs;

  private CancellationTap(DAGScheduler scheduler, Collection<BarrierJob> jobs) {
    super(scheduler);
    real = scheduler.eventProcessLoop();
    this.jobs = jobs;
  }

  /** Does nothing the second time. It goes on reading the collection. */
  public static void install(SparkContext spark, Collection<BarrierJob> jobs)
      throws IllegalAccessException {
    DAGScheduler scheduler = spark.dagScheduler();
    if (!(scheduler.eventProcessLoop() instanceof CancellationTap)) {
      LOOP.set(scheduler, new CancellationTap(scheduler, jobs));
    }
  }

  @Override
  public void post(DAGSchedulerEvent event) {
    // By name and position, since each release has other kinds and more fields.
    Product request = (Product) event;
    if (request.productPrefix().endsWith("Cancelled")) {
      jobs.stream()
          .filter(job -> names(request, job))
          .forEach(job -> job.cancel(reasonIn(request)));
    }
    real.post(event);
  }

  private static boolean names(Product request, BarrierJob job) {
    switch (request.productPrefix()) {
      case "JobCancelled":
        return request.productElement(0).equals(job.id);
      case "StageCancelled":
        return request.productElement(0).equals(job.stage());
      case "JobGroupCancelled":
        return job.property("spark.jobGroup.id").equals(request.productElement(0));
      case "JobTagCancelled":
        return Arrays.asList(job.property("spark.job.tags").split(",", -1))
            .contains(request.productElement(0));
      default:
        return request.productArity() == 0;
    }
  }

  private static String reasonIn(Product request) {
    return IntStream.range(0, request.productArity())
        .mapToObj(request::productElement)
        .filter(field -> field instanceof Some && ((Some<?>) field).get() instanceof String)
        .map(field -> (String) ((Some<?>) field).get())
        .findFirst()
        .orElse("on request");
  }

  @Override
  public void stop() {
    real.stop();
  }
}
