package io.gpuguard.device;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.gpuguard.shim.Cuda;
import io.gpuguard.shim.Shim;
import io.gpuguard.simulated.SimulatedCuda;
import io.gpuguard.simulated.SimulatedCuda.Control;
import io.gpuguard.simulated.Workload;
import io.gpuguard.support.Threads;
import java.io.IOException;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Through the real shim, on the simulated driver. */
@Timeout(60)
class WatchdogTest {
  private final AtomicInteger unasked = new AtomicInteger();
  private final AtomicLong devices = new AtomicLong();
  private Watchdog watchdog;

  @BeforeEach
  void reset() {
    Control.RESET.apply();
  }

  @AfterEach
  void theProbeBrokeNoRuleOfTheDriver() {
    Control.HANG.apply(0);
    watchdog.close();
    assertThat(Control.COUNT_REFUSALS.apply()).isZero();
  }

  private void start(long interval, long timeout) throws IOException {
    Cuda cuda = Shim.load(Paths.get("target")).cuda;
    cuda.setCodes(
        CudaCode.numbers(CudaCode::isCertainlySticky), new int[] {CudaCode.UNKNOWN.number});
    watchdog = new Watchdog(cuda, interval, timeout, unasked::set, devices::set);
    watchdog.start();
  }

  private int check() {
    AtomicInteger code = new AtomicInteger();
    watchdog.check(code::set);
    return code.get();
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2})
  void ofAllCodesOnlyTheStickyOnesAreFatal(int faultReach) throws IOException {
    start(0, 30_000);
    SimulatedCuda.open(0);
    check();
    Control.FAULT_REACH.apply(faultReach);
    // Any code is fatal if the log calls it sticky, and an earlier test may be listening to the
    // log.
    Control.STICKY_LINES.apply(3);
    List<Integer> fatal = new ArrayList<>();
    for (int code = 1; code < 1100; code++) {
      Control.KILL.apply(0);
      check();
      Control.KILL.apply(code);
      if (check() != 0) {
        fatal.add(check());
      }
    }
    assertThat(fatal)
        .containsExactly(
            214, 220, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 806, 810, 911, 999);
    assertThat(Control.COUNT_RETAINS.apply(0)).isOne();
  }

  @Test
  void neverSynchronisesAHealthyContextNorMakesOne() throws IOException {
    start(0, 30_000);
    assertThat(check()).isZero();
    assertThat(watchdog.cudaHasStarted()).isFalse();
    SimulatedCuda.open(2);
    Workload.launchLongKernel(600_000);
    assertThat(check()).isZero();
    assertThat(watchdog.cudaHasStarted()).isTrue();
    assertThat(devices).hasValue(0b100);
    assertThat(Control.COUNT_SYNCHRONIZES.apply()).isZero();
    assertThat(Control.COUNT_RETAINS.apply(0)).isZero();
  }

  @Test
  void aStickyCodeThatDoesNotSurviveASynchroniseIsNotFatal() throws IOException {
    start(0, 30_000);
    SimulatedCuda.open(0);
    Control.FAIL_ONCE.apply(999);
    assertThat(check()).isZero();
    assertThat(Control.COUNT_SYNCHRONIZES.apply()).isOne();
  }

  @Test
  void anErrorAboutAGpuThatWasNeverUsedIsNotFatal() throws IOException {
    start(0, 30_000);
    check();
    Control.KILL.apply(999);
    Control.FAULT_REACH.apply(2);
    SimulatedCuda.open(1);
    assertThat(check()).isZero();
  }

  @Test
  void looksAtTheFailingThreadsOwnContext() throws IOException {
    start(0, 30_000);
    Workload.openOwnContext();
    Control.KILL.apply(715);
    assertThat(check()).isEqualTo(715);
  }

  @Test
  void answersAnInterruptedTaskAndKeepsTheInterrupt() throws IOException {
    start(0, 30_000);
    SimulatedCuda.open(0);
    Control.KILL.apply(700);
    Thread.currentThread().interrupt();
    assertThat(check()).isEqualTo(700);
    assertThat(Thread.interrupted()).isTrue();
  }

  @Test
  void findsUnaskedAFaultThatNoCallHasReturned() throws IOException {
    start(5, 30_000);
    SimulatedCuda.open(0);
    SimulatedCuda.open(3);
    Workload.launchIllegalWrite();
    await().until(() -> unasked.get() == 700);
    assertThat(watchdog.devices()).isEqualTo(0b1000);
  }

  @Test
  void aBlockedProbeGivesNoVerdictAndNoMoreThreadsButItsLateAnswerCounts() throws IOException {
    start(0, 50);
    SimulatedCuda.open(0);
    Control.HANG.apply(1);
    AtomicInteger late = new AtomicInteger();
    for (int i = 0; i < 100; i++) {
      watchdog.check(late::set);
    }
    assertThat(late).hasValue(0);
    assertThat(watchdog.timeouts()).isEqualTo(100);
    assertThat(Thread.getAllStackTraces().keySet())
        .filteredOn(t -> t.getName().equals("gpu-guard-probe"))
        .hasSize(1);
    Control.KILL.apply(700);
    Control.HANG.apply(0);
    await().until(() -> late.get() == 700 || unasked.get() == 700);
  }

  @Test
  void tasksThatEndTogetherShareAProbeThatBeganAfterTheyAsked() throws Exception {
    start(0, 30_000);
    SimulatedCuda.open(0);
    Control.HANG.apply(1);
    List<Thread> tasks = new ArrayList<>();
    for (int i = 0; i < 9; i++) {
      Thread task = Threads.start("test", this::check);
      await()
          .until(
              () -> watchdog.blockedMillis() > 0 && task.getState() == Thread.State.TIMED_WAITING);
      tasks.add(task);
    }
    Control.HANG.apply(0);
    for (Thread task : tasks) {
      task.join();
    }
    assertThat(Control.COUNT_QUERIES.apply())
        .as("the first task's, and one for the rest")
        .isEqualTo(2);
  }

  @Test
  void neitherAnInterruptNorAnErrorOnItsThreadEndsTheProbing() throws IOException {
    start(0, 30_000);
    SimulatedCuda.open(0);
    AtomicBoolean hasThrown = new AtomicBoolean();
    watchdog.beforeEachProbe(() -> Thread.currentThread().interrupt());
    assertThat(check() + check()).isZero();
    Control.KILL.apply(700);

    assertThat(
            watchdog.check(
                code -> {
                  if (!hasThrown.getAndSet(true)) {
                    throw new StackOverflowError();
                  }
                }))
        .isTrue();
    assertThat(check()).isEqualTo(700);
  }
}
