package io.gpuguard.executor;

import io.gpuguard.record.Text;
import io.gpuguard.support.Background;
import io.gpuguard.support.Threads;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Fetches pieces of evidence side by side under one deadline, and notes why any is missing. */
final class EvidenceCollector {
  /** Thrown by a source that has nothing to give. The message says why. */
  static final class Unavailable extends Exception {
    private static final long serialVersionUID = 1;

    Unavailable(String why) {
      super(why);
    }
  }

  private final long deadline;
  private final Map<String, String> missing;
  private final List<Runnable> collectors = new ArrayList<>();

  EvidenceCollector(long deadline, Map<String, String> missing) {
    this.deadline = deadline;
    this.missing = missing;
  }

  /** The sink runs in {@link #finish}, so that a late source can't touch the incident. */
  <T> void add(String name, Callable<@Nullable T> source, Consumer<T> sink) {
    Future<@Nullable T> piece = Background.start(source);
    collectors.add(
        () -> {
          try {
            T value = get(piece, deadline);
            if (value != null) {
              sink.accept(value);
            }
          } catch (Unavailable e) {
            missing.put(name, Text.line(String.valueOf(e.getMessage()), 200));
          }
        });
  }

  void finish() {
    collectors.forEach(Runnable::run);
  }

  private static <T> @Nullable T get(Future<@Nullable T> work, long deadline) throws Unavailable {
    try {
      return work.get(deadline - Threads.now(), TimeUnit.MILLISECONDS);
    } catch (TimeoutException e) {
      throw new Unavailable("no answer in time");
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new Unavailable("interrupted");
    } catch (ExecutionException e) {
      Throwable cause = e.getCause() == null ? e : e.getCause();
      // Only the type: the message has not been redacted.
      throw cause instanceof Unavailable
          ? (Unavailable) cause
          : new Unavailable("failed with " + cause.getClass().getName());
    }
  }
}
