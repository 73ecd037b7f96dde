package io.gpuguard.it.comparison;

import static java.util.stream.Collectors.toList;

import java.util.List;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.lang3.exception.ExceptionUtils;

/** What one run of a workload came to. */
final class Outcome {
  /** Sorted. If the job failed, what had reached its socket. */
  final List<Long> rows;

  /** The deepest cause, or null if the job succeeded. */
  final String error;

  final String details;
  final long millis;

  Outcome(List<Long> rows, Throwable failure, long millis) {
    this.rows = rows.stream().sorted().collect(toList());
    error = failure == null ? null : ExceptionUtils.getRootCause(failure).getClass().getName();
    details =
        failure == null ? "" : StringUtils.abbreviate(ExceptionUtils.getStackTrace(failure), 3000);
    this.millis = millis;
  }

  boolean isRight() {
    return error == null && rows.equals(Workloads.RIGHT);
  }

  long doubled() {
    return rows.size() - rows.stream().distinct().count();
  }

  @Override
  public String toString() {
    return (error == null ? "succeeded" : "failed")
        + " with "
        + rows.size()
        + " rows, "
        + doubled()
        + " doubled "
        + details;
  }
}
