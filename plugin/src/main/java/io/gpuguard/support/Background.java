package io.gpuguard.support;

import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.jspecify.annotations.Nullable;

/** Work that may block for ever, on a thread of its own, so that its caller can give up on it. */
public final class Background {
  private Background() {}

  public static <T> Future<@Nullable T> start(Callable<@Nullable T> work) {
    FutureTask<@Nullable T> task = new FutureTask<>(work);
    Threads.start("helper", task);
    return task;
  }

  /** Null if the work fails or misses the deadline, or if the caller is interrupted. */
  public static <T> @Nullable T resultBy(Future<@Nullable T> work, long deadline) {
    try {
      return work.get(deadline - Threads.now(), TimeUnit.MILLISECONDS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      return null;
    } catch (ExecutionException e) {
      // Not on this thread, whose deadline a stuck logger would break.
      Threads.start("helper", () -> Threads.warnOnce(ExceptionUtils.getRootCause(e)));
      return null;
    } catch (TimeoutException late) {
      return null;
    }
  }

  /** The same for work that has not been started yet. */
  public static <T> @Nullable T within(long millis, Callable<@Nullable T> work) {
    return resultBy(start(work), Threads.now() + millis);
  }
}
