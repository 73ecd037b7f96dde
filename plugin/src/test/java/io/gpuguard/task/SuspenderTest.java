package io.gpuguard.task;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.gpuguard.shim.Shim;
import io.gpuguard.support.Threads;
import java.nio.file.Paths;
import java.util.concurrent.Semaphore;
import org.junit.jupiter.api.Test;

/** This class is in one of the plugin's packages, so its frames count as the plugin's. */
class SuspenderTest {
  private final Semaphore goOn = new Semaphore(0);
  private volatile boolean isAtTheGate;

  @Test
  void aThreadIsNotSuspendedWithALockThatAFinishingTaskNeeds() throws Exception {
    Shim shim = Shim.load(Paths.get("target"));
    assertThat(shim.canSuspend()).isTrue();
    Suspender suspender = new Suspender(shim);
    Thread thread = Threads.start("test", this::workUnderTheLockAndThenWait);
    await().until(goOn::hasQueuedThreads);
    assertThat(suspender.suspend(thread)).as("while it holds the lock").isFalse();

    goOn.release();
    await().until(() -> isAtTheGate && thread.getState() == Thread.State.WAITING);
    assertThat(suspender.suspend(thread)).as("once its wait has let the lock go").isTrue();
    suspender.resume(thread);
    synchronized (this) {
      isAtTheGate = false;
      notifyAll();
    }
    thread.join();
  }

  private synchronized void workUnderTheLockAndThenWait() {
    goOn.acquireUninterruptibly();
    isAtTheGate = true;
    while (isAtTheGate) {
      Threads.waitThroughInterrupts(this, 0);
    }
  }
}
