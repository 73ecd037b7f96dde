package io.gpuguard.it.comparison;

import io.gpuguard.it.comparison.Workloads.Kind;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.SocketSink;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import io.gpuguard.simulated.Workload;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;

/** One workload under one condition. */
final class Scenario {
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

  Outcome run(Cluster cluster, Workloads workloads) throws Exception {
    Marks marks = cluster.marks();
    if (condition == Condition.ITS_OWN_FAULT) {
      marks.set("fault at " + moment / 10 * 10);
    }
    Future<?> neighbour = startNeighbour(cluster, marks);
    boolean usesGpus = condition != Condition.NO_GPU && condition != Condition.A_NEIGHBOURS_FAULT;
    long start = System.nanoTime();
    try (SocketSink sink = new SocketSink()) {
      List<Long> rows;
      Exception failure = null;
      try {
        rows =
            workloads.run(kind, new Gpus(marks, usesGpus ? Gpus.Use.RAISING : Gpus.Use.NONE), sink);
      } catch (Exception e) {
        rows = sink.received();
        failure = e;
      }
      return new Outcome(rows, failure, (System.nanoTime() - start) / 1_000_000);
    } finally {
      marks.set("at work");
      Cluster.await().until(neighbour::isDone);
    }
  }

  /**
   * It holds a slot from before the job starts. Its task throws a second after its kernel has
   * faulted.
   */
  private Future<?> startNeighbour(Cluster cluster, Marks marks) throws Exception {
    boolean faults = condition == Condition.A_NEIGHBOURS_FAULT;
    if (!faults && condition != Condition.A_NEIGHBOURS_BUG) {
      return CompletableFuture.completedFuture(null);
    }
    int delay = moment / 3;
    Future<?> job =
        cluster
            .numbers(1)
            .map(
                i -> {
                  boolean first = marks.set("neighbour");
                  Faults.useGpu();
                  marks.await("at work");
                  if (faults && first) {
                    Faults.workFor(delay);
                    Workload.launchIllegalWrite();
                    Faults.workFor(1000);
                    Faults.useGpu();
                  }
                  return 1 / (faults ? 1 : i);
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
