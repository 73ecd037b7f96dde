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
    collectors.add(() -> collect(name, piece, sink));
  }

  void finish() {
    collectors.forEach(Runnable::run);
  }

  private <T> void collect(String name, Future<@Nullable T> piece, Consumer<T> sink) {
    try {
      T value = piece.get(deadline - Threads.now(), TimeUnit.MILLISECONDS);
      if (value != null) {
        sink.accept(value);
      }
    } catch (TimeoutException e) {
      missing.put(name, "no answer in time");
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      missing.put(name, "interrupted");
    } catch (ExecutionException e) {
      Throwable cause = e.getCause() == null ? e : e.getCause();
      // Of any other exception only the type is given: its message has not been redacted.
      String why =
          cause instanceof Unavailable
              ? cause.getMessage()
              : "failed with " + cause.getClass().getName();
      missing.put(name, Text.line(String.valueOf(why), 200));
    }
  }
}
