package io.gpuguard.it.comparison;

import static java.util.stream.Collectors.toList;

import io.gpuguard.it.comparison.Choices.Call;
import io.gpuguard.it.comparison.Choices.Fault;
import io.gpuguard.it.comparison.Choices.Logs;
import io.gpuguard.it.comparison.Choices.Sink;
import io.gpuguard.it.comparison.Choices.Where;
import io.gpuguard.it.harness.Cluster;
import io.gpuguard.it.harness.SocketSink;
import io.gpuguard.it.remote.Faults;
import io.gpuguard.it.remote.Marks;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.stream.LongStream;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.java.function.MapFunction;
import org.apache.spark.api.java.function.VoidFunction2;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.streaming.Trigger;

/** A workload that is made of {@link Choices}. With the plugin, every one must give every value. */
final class ComposedCase implements Case {
  private static final int ROWS = 120;
  private static final List<Long> RIGHT = LongStream.range(0, ROWS).boxed().collect(toList());

  private final Choices choices;

  ComposedCase(Choices choices) {
    this.choices = choices;
  }

  @Override
  public boolean hasAFault() {
    return !choices.has(Fault.NO_FAULT);
  }

  @Override
  public String condition() {
    return choices.has(Fault.OWN_FAULT)
        ? "its own fault"
        : hasAFault() ? "another job's fault" : "no fault";
  }

  @Override
  public boolean isFine(Outcome stock, Outcome guarded) {
    if (ComparisonCheck.NO_LOG && sendsItsOwnErrors() && guarded.wasToldOfWrongRows) {
      // The one limit of such a driver. Stock Spark sends the same wrong rows, and says nothing.
      return guarded.error == null;
    }
    boolean hasEveryValue =
        guarded.error == null && guarded.rows.stream().distinct().collect(toList()).equals(RIGHT);
    return hasEveryValue
        && (guarded.doubled() == 0 || (mayBeStopped() && guarded.wasToldOfDoubles))
        && (hasAFault() || stock.isRight());
  }

  private boolean sendsItsOwnErrors() {
    return (choices.has(Sink.SOCKET) || choices.has(Sink.JDBC))
        && (choices.has(Choices.OnError.IGNORES) || choices.has(Choices.OnError.WRITES_NULL))
        && !choices.has(Fault.NEIGHBOURS_FAULT_CPU_ONLY);
  }

  /** A task that sends its rows one by one sends them again if it is stopped. */
  private boolean mayBeStopped() {
    boolean everyTaskStops =
        ComparisonCheck.NO_LOG
            || choices.has(Logs.ONLY_THE_FIRST_LINE)
            || !(choices.has(Where.TASK_THREAD) || choices.has(Where.POOL_WITH_CONTEXT));
    return choices.has(Sink.SOCKET)
        && (everyTaskStops || !choices.has(Fault.NEIGHBOURS_FAULT_CPU_ONLY));
  }

  @Override
  public Outcome run(Cluster cluster, Workloads workloads) throws Exception {
    Marks marks = cluster.marks();
    List<Future<?>> others = new ArrayList<>();
    if (hasAFault() && !choices.has(Fault.OWN_FAULT)) {
      others.add(
          startAFaultyJob(cluster, marks, new GpuStep(choices, marks, workloads.postgres.url)));
    }
    if (choices.has(Call.BESIDE_ANOTHER_ACTION)) {
      others.add(CompletableFuture.runAsync(() -> collectUntilDone(cluster, marks)));
    }
    try (SocketSink sink = new SocketSink()) {
      return Outcome.of(
          RIGHT,
          sink,
          () ->
              call(workloads, marks, () -> write(rows(workloads, marks), workloads, marks, sink)));
    } finally {
      marks.set("finished");
      Cluster.await().until(() -> others.stream().allMatch(Future::isDone));
      marks.set("done");
    }
  }

  /**
   * It holds a slot from before the job starts, and faults when the job is at work on its executor.
   */
  private static Future<?> startAFaultyJob(Cluster cluster, Marks marks, GpuStep step)
      throws Exception {
    Future<?> job =
        cluster
            .numbers(1)
            .map(
                i -> {
                  if (marks.set("neighbour")) {
                    Marks.until(
                        () ->
                            marks.isSet("at work on " + SparkEnv.get().executorId())
                                || marks.isSet("finished"));
                    return step.apply(0, true);
                  }
                  return 0L;
                })
            .collectAsync();
    marks.await("neighbour");
    return job;
  }

  private static void collectUntilDone(Cluster cluster, Marks marks) {
    while (!marks.isSet("finished")) {
      cluster.numbers(1).foreach(i -> Faults.workFor(300));
    }
  }

  private Dataset<Long> rows(Workloads workloads, Marks marks) {
    GpuStep step =
        choices.has(Fault.NEIGHBOURS_FAULT_CPU_ONLY)
            ? null
            : new GpuStep(choices, marks, workloads.postgres.url);
    boolean faults = choices.has(Fault.OWN_FAULT);
    MapFunction<Long, Long> compute =
        value -> {
          Faults.workFor(20);
          if (value % 20 == 5) {
            marks.set("at work on " + SparkEnv.get().executorId());
          }
          return step == null
              ? value
              : step.apply(value, faults && value == 25 && marks.set("fault"));
        };
    return workloads.session.range(0, ROWS, 1, 6).map(compute, Encoders.LONG());
  }

  private List<Long> call(Workloads workloads, Marks marks, Callable<List<Long>> action)
      throws Exception {
    if (!choices.has(Call.IN_FOREACH_BATCH)) {
      return action.call();
    }
    Path input = Files.createDirectory(marks.file("input").toPath());
    Files.write(input.resolve("one"), Arrays.asList("batch"));
    List<Long> read = new ArrayList<>();
    VoidFunction2<Dataset<String>, Long> each = (batch, id) -> read.addAll(action.call());
    workloads
        .session
        .readStream()
        .textFile(input.toString())
        .writeStream()
        .foreachBatch(each)
        .trigger(Trigger.AvailableNow())
        .start()
        .awaitTermination();
    return read;
  }

  private List<Long> write(Dataset<Long> rows, Workloads workloads, Marks marks, SocketSink sink)
      throws Exception {
    if (choices.has(Sink.JDBC)) {
      return workloads.postgres.writeAndReadBack(rows);
    } else if (choices.has(Sink.SOCKET)) {
      sink.sendAll(rows.javaRDD().map(value -> value == null ? Outcome.NULL : value));
      return sink.received();
    } else if (choices.has(Sink.PARQUET)) {
      rows.write().parquet(marks.file("output").getPath());
      return workloads
          .session
          .read()
          .parquet(marks.file("output").getPath())
          .as(Encoders.LONG())
          .collectAsList();
    }
    return rows.collectAsList();
  }

  @Override
  public String toString() {
    return choices.toString();
  }
}
