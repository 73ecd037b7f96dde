package io.gpuguard.driver;

import io.gpuguard.support.Threads;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** A thread and a bounded queue for output that may be slow, so that no sender waits for it. */
final class Outbox {
  private final ThreadPoolExecutor thread;

  Outbox(String name, int capacity) {
    thread =
        new ThreadPoolExecutor(
            1, 1, 0, TimeUnit.SECONDS, new ArrayBlockingQueue<>(capacity), Threads.named(name));
  }

  /** Returns false if the work was dropped. */
  boolean offer(Runnable work) {
    try {
      thread.execute(work);
      return true;
    } catch (RejectedExecutionException full) {
      return false;
    }
  }

  /** Does as much of the queued work as it can by the deadline. */
  void close(long deadline) {
    thread.shutdown();
    try {
      thread.awaitTermination(deadline - Threads.now(), TimeUnit.MILLISECONDS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }
}
