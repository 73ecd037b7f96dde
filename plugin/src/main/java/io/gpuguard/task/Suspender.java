package io.gpuguard.task;

import io.gpuguard.shim.Shim;
import io.gpuguard.support.Threads;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadInfo;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.regex.Pattern;

/**
 * Stops a thread where it is. An interrupt would not do: a job's code can catch it, and then write
 * a NULL for the value that it was waiting for.
 */
final class Suspender {
  private static final long PATIENCE_MILLIS = 500;

  /**
   * Code that a thread is let run out of first. It holds a lock that the drain needs, or pins an
   * array and so blocks garbage collection, or is about to throw cuDF's exception.
   */
  private static final Pattern BRIEF_AND_SHARED =
      Pattern.compile(
          "org\\.apache\\.(spark\\.(storage|memory|rpc|network|executor)|logging)\\.|io\\.netty\\.|ClassLoader|PrintStream|<clinit>|java\\.lang\\.invoke\\."
              + "|(?i:lz4|xxhash|zstd|snappy|\\.zip\\.|netlib)|ai\\.rapids\\.cudf\\.|rapids\\.jni\\.");

  private final Shim shim;
  private final Map<Thread, Long> firstTried = new HashMap<>();

  Suspender(Shim shim) {
    this.shim = shim;
  }

  /** Returns false if the thread runs on. Try again in a moment. */
  boolean suspend(Thread thread) {
    boolean patient =
        Threads.now()
            < firstTried.computeIfAbsent(thread, unused -> Threads.now()) + PATIENCE_MILLIS;
    // The first look also loads the classes that the second needs, while no suspended thread can
    // block that.
    if (mustRunOn(thread, patient) || !shim.suspend(thread)) {
      return false;
    } else if (mustRunOn(thread, patient)) {
      shim.resume(thread);
      return false;
    }
    return true;
  }

  void resume(Thread thread) {
    shim.resume(thread);
  }

  private static boolean mustRunOn(Thread thread, boolean patient) {
    return holdsALockOfThePlugins(thread) || (patient && isInSharedCode(thread));
  }

  /** A task that may finish needs these locks too. No job's code runs under one. */
  private static boolean holdsALockOfThePlugins(Thread thread) {
    ThreadInfo info =
        ManagementFactory.getThreadMXBean()
            .getThreadInfo(new long[] {thread.getId()}, true, false)[0];
    return info != null
        && Arrays.stream(info.getLockedMonitors())
            .anyMatch(lock -> Wait.isThePlugins(String.valueOf(lock.getLockedStackFrame())));
  }

  private static boolean isInSharedCode(Thread thread) {
    String place = Wait.innermost(thread.getStackTrace());
    Thread.State state = thread.getState();
    return (state == Thread.State.RUNNABLE || state == Thread.State.BLOCKED)
        && (Wait.isThePlugins(place) || BRIEF_AND_SHARED.matcher(place).find());
  }
}
