package io.gpuguard.support;

import java.util.Arrays;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The plugin's threads, and its clock for deadlines. */
public final class Threads {
  private static final Logger LOG = LoggerFactory.getLogger(Threads.class);
  private static final String PREFIX = "gpu-guard-";
  private static final long ORIGIN = System.nanoTime();
  private static final Set<String> WARNED = ConcurrentHashMap.newKeySet();

  private Threads() {}

  /** Milliseconds that only go forward. */
  public static long now() {
    return (System.nanoTime() - ORIGIN) / 1_000_000;
  }

  public static ThreadFactory named(String job) {
    return work -> {
      Thread thread = new Thread(work, PREFIX + job);
      thread.setDaemon(true);
      // Spark's default handler would end the executor for a fault of ours.
      thread.setUncaughtExceptionHandler(
          (failed, e) -> LOG.warn("spark-gpu-guard goes on without its {} thread", job, e));
      return thread;
    };
  }

  public static boolean isOurs(Thread thread) {
    return thread.getName().startsWith(PREFIX);
  }

  /** Waits even if interrupted, and keeps the interrupt. */
  public static void pause(long millis) {
    await(new CountDownLatch(1), now() + millis);
  }

  public static Thread start(String job, Runnable work) {
    Thread thread = named(job).newThread(work);
    thread.start();
    return thread;
  }

  /** For one turn of a loop that must outlive a failure. Returns whether it went well. */
  public static boolean survive(Runnable turn) {
    try {
      turn.run();
      return true;
    } catch (OutOfMemoryError e) {
      // The job's own threads meet it too, and it is theirs to report.
      return false;
    } catch (RuntimeException | Error e) {
      warnOnce(e);
      return false;
    }
  }

  /** Warns once for each place in the plugin's code, so that one error hides no other. */
  public static void warnOnce(Throwable error) {
    String thread = Thread.currentThread().getName();
    String place =
        Arrays.stream(error.getStackTrace())
            .map(String::valueOf)
            .filter(frame -> frame.contains("io.gpuguard."))
            .findFirst()
            .orElse(thread);
    if (WARNED.add(place)) {
      LOG.warn("spark-gpu-guard met an error on its thread {}, and will go on", thread, error);
    }
  }

  /** Takes a turn at each interval, until stopped. */
  public static void repeat(String job, long millis, CountDownLatch stopped, Runnable turn) {
    Runnable waitAndTurn =
        () -> {
          if (!await(stopped, now() + millis)) {
            turn.run();
          }
        };
    start(
        job,
        () -> {
          while (stopped.getCount() > 0) {
            survive(waitAndTurn);
          }
        });
  }

  /** One wait on a monitor that the caller holds. It allocates nothing, and drops an interrupt. */
  @SuppressWarnings("WaitNotInLoop") // The callers loop.
  public static void waitThroughInterrupts(Object monitor, long millis) {
    try {
      monitor.wait(millis);
    } catch (InterruptedException | OutOfMemoryError interrupt) {
      // On a full heap, an interrupt arrives as the error of failing to allocate its exception.
    }
  }

  /** Waits until the deadline even if interrupted, as a killed task is, and keeps the interrupt. */
  public static boolean await(CountDownLatch latch, long deadline) {
    boolean interrupted = false;
    try {
      while (true) {
        try {
          return latch.await(deadline - now(), TimeUnit.MILLISECONDS);
        } catch (InterruptedException e) {
          interrupted = true;
        }
      }
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }
}
