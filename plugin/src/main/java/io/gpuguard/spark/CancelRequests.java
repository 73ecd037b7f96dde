package io.gpuguard.spark;

import java.util.Arrays;
import java.util.Collection;
import java.util.function.Predicate;
import java.util.stream.IntStream;
import scala.Product;
import scala.Some;

/**
 * Hears each request to cancel. Spark drops one for a job that is between two runs, since it no
 * longer knows that job.
 */
public final class CancelRequests implements Predicate<Object> {
  private final Collection<BarrierJob> jobs;

  /** The collection is read again at each request. */
  public CancelRequests(Collection<BarrierJob> jobs) {
    this.jobs = jobs;
  }

  /** For the {@link SchedulerTap}. Every event passes. */
  @Override
  public boolean test(Object event) {
    // By name and position, since each release has other kinds and more fields.
    Product request = (Product) event;
    if (request.productPrefix().endsWith("Cancelled")) {
      jobs.stream()
          .filter(job -> names(request, job))
          .forEach(job -> job.cancel(reasonIn(request)));
    }
    return true;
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
}
