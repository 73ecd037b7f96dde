package io.gpuguard.driver;

import com.codahale.metrics.Gauge;
import com.codahale.metrics.MetricRegistry;
import io.gpuguard.policy.ExecutorState;
import io.gpuguard.protocol.ExecutorStatus;
import io.gpuguard.protocol.ExecutorStatus.Coverage;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongSupplier;
import java.util.stream.Stream;

/**
 * Publishes the executors' state as metrics of the driver, because Spark's endpoints serve only the
 * driver's registry.
 */
final class Gauges {
  private final MetricRegistry metrics;
  private final EventQueue queue;
  private final DriverState state;

  Gauges(MetricRegistry metrics, EventQueue queue, DriverState state) {
    this.metrics = metrics;
    this.queue = queue;
    this.state = state;
  }

  void register() {
    gauge("executors.watching", () -> working(Coverage.WATCHING));
    gauge("executors.noContext", () -> working(Coverage.NOTHING_TO_WATCH));
    gauge("executors.typesOnly", () -> working(Coverage.OFF));
    gauge("executors.pythonProbed", () -> all().filter(e -> e.python == Coverage.WATCHING).count());
    gauge("executors.pythonUnprobed", () -> all().filter(e -> e.python == Coverage.OFF).count());
    gauge("executors.parked", () -> state.policy.executors(ExecutorState::isParked).size());
    gauge("executors.probeBlocked", () -> all().filter(e -> e.probeBlocked).count());
    gauge("executors.probeTimeouts", () -> all().mapToLong(e -> e.probeTimeouts).sum());
    gauge(
        "executors.slowestProbeMicros", () -> all().mapToLong(e -> e.probeMicros).max().orElse(0));
    gauge("quarantinedGpus", state.policy::quarantinedGpus);
    gauge("stalledTasks", state.stalls::count);
    gauge("executors.slowed", () -> all().filter(e -> e.slowedBy != null).count());
    gauge("protectionOff", () -> state.disabled.countOff(state.policy.executors(any -> true)));
  }

  private long working(Coverage coverage) {
    return state.policy.executors(how -> !how.isParked()).stream()
        .filter(e -> e.coverage == coverage)
        .count();
  }

  private Stream<ExecutorStatus> all() {
    return state.policy.executors(any -> true).stream();
  }

  /** A sink reports once more after the queue has stopped, and then gets the last value. */
  private void gauge(String name, LongSupplier value) {
    AtomicLong last = new AtomicLong();
    Gauge<Long> gauge =
        () -> {
          queue.ask(() -> last.getAndSet(value.getAsLong()));
          return last.get();
        };
    metrics.register(name, gauge);
  }
}
