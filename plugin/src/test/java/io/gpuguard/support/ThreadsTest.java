package io.gpuguard.support;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;

class ThreadsTest {
  /** In an executor the default handler is Spark's, which ends the process. */
  @Test
  void onlyOtherThreadsErrorsReachTheDefaultHandler() throws InterruptedException {
    List<Thread> heardFrom = new CopyOnWriteArrayList<>();
    Runnable failing =
        () -> {
          throw new OutOfMemoryError();
        };
    Thread.UncaughtExceptionHandler before = Thread.getDefaultUncaughtExceptionHandler();
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> heardFrom.add(thread));
    try {
      Thread ours = Threads.start("test", failing);
      Thread other = new Thread(failing);
      other.start();
      ours.join();
      other.join();
      assertThat(heardFrom).contains(other).doesNotContain(ours);
    } finally {
      Thread.setDefaultUncaughtExceptionHandler(before);
    }
  }

  @Test
  void aPeriodicThreadOutlivesAFailedRound() {
    CountDownLatch stopped = new CountDownLatch(1);
    AtomicInteger rounds = new AtomicInteger();
    Threads.repeat(
        "test",
        1,
        stopped,
        () -> {
          if (rounds.incrementAndGet() == 1) {
            throw new IllegalStateException();
          } else if (rounds.get() == 2) {
            throw new NoSuchMethodError();
          }
          stopped.countDown();
        });
    assertThat(Threads.await(stopped, Threads.now() + 60_000)).isTrue();
  }
}
