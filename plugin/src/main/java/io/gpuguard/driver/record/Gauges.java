package io.gpuguard.driver.record;

import com.codahale.metrics.Gauge;
import com.codahale.metrics.MetricRegistry;
import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.protocol.ExecutorStatus.Coverage;
import io.gpuguard.protocol.ExecutorStatus.PythonCoverage;
import java.util.List;
import java.util.Set;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** The executors' state on the driver, whose registry is the only one that Spark serves. */
public final class Gauges {
  private final MetricRegistry metrics;
  private final Supplier<List<ExecutorStatus>> executors;
  private final Supplier<Set<String>> parked;

  public Gauges(
      MetricRegistry metrics,
      Supplier<List<ExecutorStatus>> executors,
      Supplier<Set<String>> parked) {
    this.metrics = metrics;
    this.executors = executors;
    this.parked = parked;
  }

  public void register(
      Gauge<Long> quarantinedGpus, Gauge<Long> stalledTasks, Protection protection) {
    gauge("executors.watching", () -> working(Coverage.WATCHING));
    gauge("executors.noContext", () -> working(Coverage.NO_CONTEXT));
    gauge("executors.typesOnly", () -> working(Coverage.TYPES_ONLY));
    gauge(
        "executors.pythonProbed",
        () -> all().filter(e -> e.python == PythonCoverage.PROBED).count());
    gauge(
        "executors.pythonUnprobed",
        () -> all().filter(e -> e.python == PythonCoverage.UNPROBED).count());
    gauge("executors.parked", () -> (long) parked.get().size());
    gauge("executors.probeBlocked", () -> all().filter(e -> e.probeBlocked).count());
    gauge("executors.probeTimeouts", () -> all().mapToLong(e -> e.probeTimeouts).sum());
    gauge(
        "executors.slowestProbeMicros", () -> all().mapToLong(e -> e.probeMicros).max().orElse(0));
    gauge("quarantinedGpus", quarantinedGpus);
    gauge("stalledTasks", stalledTasks);
    gauge("executors.slowed", () -> all().filter(e -> e.slowedBy != null).count());
    gauge("protectionOff", () -> protection.countOff(executors.get()));
  }

  private long working(Coverage coverage) {
    Set<String> idle = parked.get();
    return all().filter(e -> e.coverage == coverage && !idle.contains(e.executorId)).count();
  }

  private Stream<ExecutorStatus> all() {
    return executors.get().stream();
  }

  private void gauge(String name, Gauge<Long> value) {
    metrics.register(name, value);
  }
}
