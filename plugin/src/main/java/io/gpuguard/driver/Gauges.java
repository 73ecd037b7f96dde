package io.gpuguard.driver;

import com.codahale.metrics.Gauge;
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
  private final ThisDriver driver;

  Gauges(ThisDriver driver) {
    this.driver = driver;
  }

  void register() {
    gauge("executors.watching", () -> working(Coverage.WATCHING));
    gauge("executors.noContext", () -> working(Coverage.NOTHING_TO_WATCH));
    gauge("executors.typesOnly", () -> working(Coverage.OFF));
    gauge("executors.pythonProbed", () -> all().filter(e -> e.python == Coverage.WATCHING).count());
    gauge("executors.pythonUnprobed", () -> all().filter(e -> e.python == Coverage.OFF).count());
    gauge("executors.parked", () -> driver.policy.executors(ExecutorState::isParked).size());
    gauge("executors.probeBlocked", () -> all().filter(e -> e.probeBlocked).count());
    gauge("executors.probeTimeouts", () -> all().mapToLong(e -> e.probeTimeouts).sum());
    gauge(
        "executors.slowestProbeMicros", () -> all().mapToLong(e -> e.probeMicros).max().orElse(0));
    gauge("quarantinedGpus", driver.policy::quarantinedGpus);
    gauge("stalledTasks", driver.stalls::count);
    gauge("executors.slowed", () -> all().filter(e -> e.slowedBy != null).count());
    gauge("protectionOff", () -> driver.disabled.countOff(driver.policy.executors(any -> true)));
  }

  private long working(Coverage coverage) {
    return driver.policy.executors(how -> !how.isParked()).stream()
        .filter(e -> e.coverage == coverage)
        .count();
  }

  private Stream<ExecutorStatus> all() {
    return driver.policy.executors(any -> true).stream();
  }

  /** A sink reports once more after the queue has stopped, and then gets the last value. */
  private void gauge(String name, LongSupplier value) {
    AtomicLong last = new AtomicLong();
    Gauge<Long> gauge =
        () -> {
          driver.queue.ask(() -> last.getAndSet(value.getAsLong()));
          return last.get();
        };
    driver.context.metricRegistry().register(name, gauge);
  }
}
