package io.gpuguard.it.comparison;

import io.gpuguard.it.comparison.Workloads.Kind;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.SocketSink;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.simulated.Workload;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.Future;
import org.apache.spark.SparkEnv;

/** One of the listed {@link Workloads}, under one condition. */
final class Scenario implements Case {
  enum Condition {
    NO_GPU,
    HEALTHY_GPUS,
    A_NEIGHBOURS_BUG,
    /** The job itself uses no GPU, so stock Spark gets it right. */
    A_NEIGHBOURS_FAULT,
    ITS_OWN_FAULT;

    boolean hasAFault() {
      return compareTo(A_NEIGHBOURS_FAULT) >= 0;
    }
  }

  final Kind kind;
  final Condition condition;

  /**
   * The row at which its own fault comes, or the milliseconds into the job at which a neighbour's
   * does.
   */
  private final int moment;

  Scenario(Kind kind, Condition condition, int moment) {
    this.kind = kind;
    this.condition = condition;
    this.moment = moment;
  }

  @Override
  public boolean hasAFault() {
    return condition.hasAFault();
  }

  @Override
  public String condition() {
    return condition == Condition.ITS_OWN_FAULT
        ? "its own fault"
        : hasAFault() ? "another job's fault" : "no fault";
  }

  @Override
  public boolean isFine(Outcome stock, Outcome guarded) {
    if (kind == Kind.DIVISION_BY_ZERO) {
      return ArithmeticException.class.getName().equals(guarded.error);
    } else if (!hasAFault()) {
      return stock.isRight() && guarded.isRight();
    }
    return guarded.isRight()
        || (guarded.error != null
            && stock.error != null
            && kind.cannotRunTwice()
            && guarded.doubled() == 0);
  }

  @Override
  public Outcome run(Cluster cluster, Workloads workloads) throws Exception {
    Marks marks = cluster.marks();
    if (condition == Condition.ITS_OWN_FAULT) {
      marks.set("fault at " + moment / 10 * 10);
    }
    List<Future<?>> neighbours =
        condition == Condition.A_NEIGHBOURS_BUG
            ? startABusyJobAndABuggyOne(cluster, marks)
            : condition == Condition.A_NEIGHBOURS_FAULT
                ? Arrays.asList(startAFaultyJob(cluster, marks))
                : Collections.emptyList();
    boolean usesGpus = condition != Condition.NO_GPU && condition != Condition.A_NEIGHBOURS_FAULT;
    Gpus gpus = new Gpus(marks, usesGpus ? Gpus.Use.RAISING : Gpus.Use.NONE);
    try (SocketSink sink = new SocketSink()) {
      return Outcome.of(Workloads.RIGHT, sink, () -> workloads.run(kind, gpus, sink));
    } finally {
      marks.set("at work");
      marks.set("done");
      Cluster.await().until(() -> neighbours.stream().allMatch(Future::isDone));
    }
  }

  /** One executor is busy until the end, and a division by zero has failed twice on the other. */
  private static List<Future<?>> startABusyJobAndABuggyOne(Cluster cluster, Marks marks)
      throws Exception {
    String busyExecutor =
        Collections.max(cluster.seen.added, Comparator.comparing(Integer::valueOf));
    int succeeded = cluster.seen.succeeded.get();
    Future<?> busy =
        cluster
            .numbers(4)
            .map(
                slot -> {
                  marks.set("slot " + slot);
                  for (int other = 0; other < 4; other++) {
                    marks.await("slot " + other);
                  }
                  marks.await(SparkEnv.get().executorId().equals(busyExecutor) ? "done" : "slot 0");
                  return slot;
                })
            .collectAsync();
    Cluster.await().until(() -> cluster.seen.succeeded.get() == succeeded + 2);
    int failed = cluster.seen.charged.get();
    Future<?> buggy = cluster.numbers(1).map(i -> 1 / i).collectAsync();
    Cluster.await().until(() -> cluster.seen.charged.get() >= failed + 2);
    return Arrays.asList(busy, buggy);
  }

  /**
   * It holds a slot from before the job starts. Its task throws a second after its kernel has
   * faulted.
   */
  private Future<?> startAFaultyJob(Cluster cluster, Marks marks) throws Exception {
    int delay = moment / 3;
    Future<?> job =
        cluster
            .numbers(1)
            .map(
                i -> {
                  Faults.useGpu();
                  if (marks.set("neighbour")) {
                    marks.await("at work");
                    Faults.workFor(delay);
                    Workload.launchIllegalWrite();
                    Faults.workFor(1000);
                    Faults.useGpu();
                  }
                  return i;
                })
            .collectAsync();
    marks.await("neighbour");
    return job;
  }

  @Override
  public String toString() {
    return kind + " with " + condition + " at " + moment;
  }
}
