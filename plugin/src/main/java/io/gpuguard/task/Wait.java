package io.gpuguard.task;

import io.gpuguard.spark.Introspection;
import io.gpuguard.spark.SparkFrame;
import java.lang.management.ThreadInfo;
import java.util.Arrays;
import java.util.regex.Pattern;
import org.apache.commons.lang3.StringUtils;

/**
 * What a thread is waiting for. It is judged by names, which is safe in one direction: a wait that
 * is not known to be harmless counts, and that costs a task its run but no job a value.
 */
enum Wait {
  /**
   * A socket, a sleep, another process, the plugin, or a lock whose owner is known and is judged in
   * its place.
   */
  HARMLESS,
  /**
   * Native code that is not the JDK's. It may be behind the lock that CUDA holds around a held
   * call.
   */
  LIBRARY,
  /** A permit or a lock with no owner, which a stopped task may never give back. */
  PERMIT,
  FUTURE,
  /** Such as a queue, which may be a pool of models or may be a client's buffer. */
  OTHER;

  private static final Pattern JDK = Pattern.compile("(java|jdk|sun|scala)\\.");
  private static final Pattern PLUGIN =
      Pattern.compile("io\\.gpuguard\\.(executor|task|child|device|drain|shim|support)\\.");
  private static final Pattern SPARKS_OWN =
      Pattern.compile("org\\.(apache\\.(spark|hadoop)|sparkproject)\\.|io\\.netty\\.");
  private static final Pattern NATIVE_SOCKET = Pattern.compile("(?i)socket|poll|netty");
  private static final Pattern A_PROCESS = Pattern.compile("java\\.lang\\.\\w*Process");
  private static final Pattern PERMITS =
      Pattern.compile("Semaphore|Permit|ReadLock|WriteLock|StampedLock");
  private static final Pattern FUTURES =
      Pattern.compile("Future|Promise|ForkJoinTask|CompletionService|Thread\\.join");

  static Wait of(ThreadInfo thread) {
    StackTraceElement[] stack = thread.getStackTrace();
    String place = innermost(stack);
    if (stack.length == 0 || isThePlugins(place)) {
      return HARMLESS;
    } else if (thread.isInNative()) {
      String call = stack[0].getClassName() + "." + stack[0].getMethodName();
      // A call through java.lang.foreign has no native method.
      return stack[0].isNativeMethod()
              && (JDK.matcher(call).lookingAt() || NATIVE_SOCKET.matcher(call).find())
          ? HARMLESS
          : LIBRARY;
    }
    boolean sleeps =
        thread.getThreadState() == Thread.State.TIMED_WAITING && thread.getLockInfo() == null;
    if (sleeps
        || thread.getLockOwnerId() >= 0
        || A_PROCESS.matcher(place).find()
        || SparkFrame.AWAITS_SHUFFLE_BLOCKS.isIn(
            Arrays.copyOf(stack, StringUtils.countMatches(place, ' ')))) {
      return HARMLESS;
    }
    // As in Kafka's flush(). With no time-out, a wrong guess can cost only time.
    boolean awaitsALatch =
        thread.getThreadState() == Thread.State.WAITING && place.contains("CountDownLatch");
    return PERMITS.matcher(place).find()
        ? PERMIT
        : awaitsALatch || FUTURES.matcher(place).find() ? FUTURE : OTHER;
  }

  /** Whether the thread is computing a future, and waits in code that is not Spark's own. */
  static boolean isInAJobsFuture(StackTraceElement[] stack) {
    return FUTURES.matcher(Arrays.toString(stack)).find()
        && !SPARKS_OWN.matcher(innermost(stack)).find();
  }

  static boolean isThePlugins(String place) {
    return PLUGIN.matcher(place).find();
  }

  /**
   * Whether the thread is computing a future, or belongs to a pool in which other work may be
   * queued.
   */
  static boolean mayBeAwaited(Thread thread) {
    return !Introspection.servesOneTask(thread)
        || FUTURES.matcher(Arrays.toString(thread.getStackTrace())).find();
  }

  /** The names of the JDK's methods at the top of a stack, and of the method that called them. */
  static String innermost(StackTraceElement[] stack) {
    StringBuilder names = new StringBuilder();
    for (StackTraceElement frame : stack) {
      names.append(frame.getClassName()).append('.').append(frame.getMethodName()).append(' ');
      if (!JDK.matcher(frame.getClassName()).lookingAt()) {
        break;
      }
    }
    return names.toString();
  }
}
