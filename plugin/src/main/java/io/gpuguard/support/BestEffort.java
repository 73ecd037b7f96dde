package io.gpuguard.support;

import java.util.concurrent.Callable;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Runs work whose failure must not fail a job, and warns of the first failure only. */
public final class BestEffort {
  private static final Logger LOG = LoggerFactory.getLogger(BestEffort.class);

  /** Work that may throw. */
  public interface Work {
    void run() throws Exception;

    default boolean runAndReturnTrue() throws Exception {
      run();
      return true;
    }
  }

  private final String warning;
  private final AtomicBoolean warned = new AtomicBoolean();

  public BestEffort(String warning) {
    this.warning = warning;
  }

  /** Returns whether the work succeeded. */
  public boolean run(Work work) {
    return get(work::runAndReturnTrue) != null;
  }

  /** Null if the work failed. */
  public <T> @Nullable T get(Callable<@Nullable T> work) {
    try {
      return work.call();
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    } catch (Exception | LinkageError e) {
      if (!warned.getAndSet(true)) {
        LOG.warn("spark-gpu-guard {}", warning, e);
      }
    }
    return null;
  }
}
