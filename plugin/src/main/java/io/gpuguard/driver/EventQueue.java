package io.gpuguard.driver;

import io.gpuguard.support.BestEffort;
import io.gpuguard.support.Threads;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The one thread that owns the driver's state, and its queue. Spark's RPC and listener threads and
 * the plugin's timer only post events here, so the classes that handle them need no lock.
 *
 * <p>An event must not wait for I/O or for the cluster manager, because executors are waiting for
 * their answers behind it.
 */
final class EventQueue {
  private static final Logger LOG = LoggerFactory.getLogger(EventQueue.class);

  /**
   * Ten times the capacity of Spark's listener queues. Past it, the scheduler's events are dropped
   * as Spark drops them, and the policy reads what it has missed from the scheduler. Questions are
   * never dropped.
   */
  private static final int CAPACITY = 100_000;

  /** Spark's default network time-out, after which the executor that asked has given up too. */
  private static final long ANSWER_SECONDS = 120;

  private final BlockingQueue<Runnable> events = new LinkedBlockingQueue<>();
  private final ThreadPoolExecutor thread =
      new ThreadPoolExecutor(
          0,
          1,
          1,
          TimeUnit.MINUTES,
          new LinkedBlockingQueue<>(),
          Threads.named("driver"),
          new ThreadPoolExecutor.DiscardPolicy());
  private final Map<BooleanSupplier, CompletableFuture<Boolean>> conditions = new LinkedHashMap<>();
  private final Drops dropped =
      new Drops("event(s), because its thread on the driver is too far behind");
  private final CountDownLatch finished = new CountDownLatch(1);
  private final BestEffort answering =
      new BestEffort("is too far behind on the driver to answer a question");

  void post(Runnable event) {
    postWithoutWaking(event);
    thread.execute(this::handleAll);
  }

  /**
   * For the start and the end of each task, where waking a thread would cost the driver several
   * percent of its CPU. The event keeps its place in the queue, and is handled before the next one
   * that does wake the thread.
   */
  void postWithoutWaking(Runnable event) {
    if (events.size() < CAPACITY) {
      events.add(event);
    } else if (!thread.isShutdown()) {
      dropped.add();
    }
  }

  private void postEvenIfFull(Runnable event) {
    if (!thread.isShutdown()) {
      events.add(event);
      thread.execute(this::handleAll);
    }
  }

  /**
   * Waits for the question's turn and its answer. Null if the question fails or the queue has
   * stopped.
   */
  <T> @Nullable T ask(Supplier<T> question) {
    return askAndAwait(() -> CompletableFuture.completedFuture(question.get()));
  }

  /** The same, for a question that only a later event can answer. */
  <T> @Nullable T askAndAwait(Supplier<CompletableFuture<T>> question) {
    CompletableFuture<Void> turn = new CompletableFuture<>();
    CompletableFuture<@Nullable T> answer =
        turn.thenCompose(unused -> question.get())
            .exceptionally(
                error -> {
                  Threads.warnOnce(ExceptionUtils.getRootCause(error));
                  return null;
                });
    postEvenIfFull(() -> turn.complete(null));
    return thread.isShutdown() && !answer.isDone()
        ? null
        : answering.get(() -> answer.get(ANSWER_SECONDS, TimeUnit.SECONDS));
  }

  /**
   * Call from an event. The result completes on this queue's thread once events have made the
   * condition true, or the queue stops.
   */
  CompletableFuture<Boolean> when(BooleanSupplier condition) {
    return conditions.computeIfAbsent(condition, unused -> new CompletableFuture<>());
  }

  private void handleAll() {
    for (Runnable event = events.poll(); event != null; event = events.poll()) {
      Threads.survive(event);
      if (!conditions.isEmpty()) {
        complete(BooleanSupplier::getAsBoolean);
      }
    }
  }

  private void complete(Predicate<BooleanSupplier> isMet) {
    for (Map.Entry<BooleanSupplier, CompletableFuture<Boolean>> waiting :
        new LinkedHashMap<>(conditions).entrySet()) {
      if (isMet.test(waiting.getKey())) {
        conditions.remove(waiting.getKey());
        waiting.getValue().complete(true);
      }
    }
  }

  /**
   * Handles the events so far and then this last one. Every caller waits for that, up to the
   * deadline.
   */
  synchronized void stop(Runnable lastEvent, long deadline) {
    postEvenIfFull(
        () -> {
          complete(any -> true);
          lastEvent.run();
        });
    postEvenIfFull(finished::countDown);
    thread.shutdown();
    if (!Threads.await(finished, deadline)) {
      LOG.warn("spark-gpu-guard did not stop in time, so its last incidents may not be on record.");
    }
  }
}
