package io.gpuguard.it.comparison;

import static java.util.stream.Collectors.toList;

import io.gpuguard.it.harness.SocketSink;
import java.util.HashSet;
import java.util.List;
import java.util.concurrent.Callable;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.lang3.exception.ExceptionUtils;

/** What one run of a workload came to. */
final class Outcome {
  static final Long NULL = -1L;

  /** Sorted. If the job failed, what had reached its socket. */
  final List<Long> rows;

  /** The deepest cause, or null if the job succeeded. */
  final String error;

  /** An incident names a job that may have sent rows twice. */
  boolean wasToldOfDoubles;

  boolean wasToldOfWrongRows;

  private final List<Long> right;
  private final String details;

  private Outcome(List<Long> right, List<Long> rows, Throwable failure) {
    this.right = right;
    this.rows = rows.stream().map(row -> row == null ? NULL : row).sorted().collect(toList());
    error = failure == null ? null : ExceptionUtils.getRootCause(failure).getClass().getName();
    details =
        failure == null ? "" : StringUtils.abbreviate(ExceptionUtils.getStackTrace(failure), 3000);
  }

  static Outcome of(List<Long> right, SocketSink sink, Callable<List<Long>> job) {
    try {
      return new Outcome(right, job.call(), null);
    } catch (Exception e) {
      return new Outcome(right, sink.received(), e);
    }
  }

  boolean isRight() {
    return error == null && rows.equals(right);
  }

  long doubled() {
    return rows.stream().filter(right::contains).count()
        - rows.stream().filter(right::contains).distinct().count();
  }

  String word() {
    if (error != null || isRight()) {
      return isRight() ? "right" : "failed";
    }
    return new HashSet<>(rows).equals(new HashSet<>(right)) ? "sent rows twice" : "wrong values";
  }

  @Override
  public String toString() {
    return String.format(
        "%s: %d rows, %d doubled, %d wrong or NULL %s",
        word(),
        rows.size(),
        doubled(),
        rows.stream().filter(row -> !right.contains(row)).count(),
        details);
  }
}
