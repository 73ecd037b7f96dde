package io.gpuguard.device;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Deque;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * What the types in a failure show. They are matched by name, so cuDF may be in any class loader or
 * in none. Messages hold users' data and are never read.
 */
public final class Classification {
  private static final int MAX_THROWABLES = 50_000;
  private static final int MAX_KEPT = 8;

  private @Nullable Throwable fatal;
  private @Nullable Throwable cuda;
  private @Nullable Throwable deepestCause;
  private boolean outOfMemory;
  private final List<Throwable> outermost = new ArrayList<>();

  private Classification() {}

  /** Walks causes first, then suppressed exceptions. */
  public static Classification of(@Nullable Throwable failure) {
    Classification found = new Classification();
    Set<Throwable> seen = Collections.newSetFromMap(new IdentityHashMap<>());
    Deque<Throwable> chains = new ArrayDeque<>();
    for (Throwable head = failure; head != null; head = chains.poll()) {
      boolean mainChain = seen.isEmpty();
      for (Throwable t = head;
          t != null && seen.size() < MAX_THROWABLES && seen.add(t);
          t = cause(t)) {
        found.note(t);
        if (mainChain) {
          found.deepestCause = t;
        }
        Collections.addAll(chains, t.getSuppressed());
      }
    }
    return found;
  }

  private void note(Throwable t) {
    outOfMemory |= t instanceof OutOfMemoryError;
    if (outermost.size() < MAX_KEPT) {
      outermost.add(t);
    }
    for (Class<?> type = t.getClass(); type != null; type = type.getSuperclass()) {
      if (fatal == null && type.getName().equals("ai.rapids.cudf.CudaFatalException")) {
        fatal = t;
      } else if (cuda == null && type.getName().equals("ai.rapids.cudf.CudaException")) {
        cuda = t;
      }
    }
  }

  private static @Nullable Throwable cause(Throwable t) {
    try {
      return t.getCause();
    } catch (OutOfMemoryError e) {
      throw e;
    } catch (Throwable brokenOverride) {
      return null;
    }
  }

  /** Whether there is a {@code CudaFatalException}. */
  public boolean fatal() {
    return fatal != null;
  }

  /** The first {@code CudaFatalException}, or else the first {@code CudaException}. */
  public @Nullable Throwable cudaException() {
    return fatal != null ? fatal : cuda;
  }

  public boolean outOfMemory() {
    return outOfMemory;
  }

  /** The exception that best explains the failure. */
  public @Nullable Throwable root() {
    return cudaException() != null ? cudaException() : deepestCause;
  }

  /** The first few exceptions met. */
  public List<Throwable> outermost() {
    return outermost;
  }
}
