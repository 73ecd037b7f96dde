package io.gpuguard.support;

import java.util.concurrent.Callable;
import java.util.concurrent.Future;
import org.jspecify.annotations.Nullable;

/** Calls something that may hang. After one call has timed out, none is made until it returns. */
public final class TimeLimited {
  private final long patience;
  private volatile @Nullable Future<?> overdue;

  public TimeLimited(long patience) {
    this.patience = patience;
  }

  /** Null if the work fails, takes too long or isn't tried. */
  public <T> @Nullable T get(Callable<@Nullable T> work) {
    Future<?> earlier = overdue;
    if (earlier != null && !earlier.isDone()) {
      return null;
    }
    Future<@Nullable T> answer = Background.start(work);
    T result = Background.resultBy(answer, Threads.now() + patience);
    if (!answer.isDone()) {
      overdue = answer;
    }
    return result;
  }
}
