package io.gpuguard.stall;

import io.gpuguard.child.Children;
import io.gpuguard.config.Redactor;
import io.gpuguard.device.Watchdog;
import io.gpuguard.protocol.StillTasks;
import io.gpuguard.record.Text;
import io.gpuguard.spark.Introspection;
import io.gpuguard.spark.SparkFrame;
import io.gpuguard.support.Threads;
import io.gpuguard.task.RunningTask;
import io.gpuguard.task.Stacks;
import java.lang.management.ManagementFactory;
import java.util.Arrays;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Measures how long one task has not moved. It counts observations and not seconds, so a long pause
 * of the whole JVM counts only once.
 */
final class TaskMovement {
  static final int LOOKS_IN_A_TIMEOUT = 20;
  private static final int MAX_FRAMES = 16;

  private final RunningTask task;
  private final Redactor redactor;
  private @Nullable Object counters;
  private int stillLooks;
  private int looksWithoutARow;
  private StillTasks.@Nullable Task looping;
  private StackTraceElement @Nullable [] stack;
  private long allocated;
  private Children.@Nullable Look python;

  TaskMovement(RunningTask task, Redactor redactor) {
    this.redactor = redactor;
    this.task = task;
  }

  /** Stacks cost a pause, so none is taken until the counters have stood for half the time-out. */
  void look(Object countersNow, Children workers) {
    looksWithoutARow = countersNow.equals(counters) ? looksWithoutARow + 1 : 0;
    looping = looksWithoutARow == 0 ? null : looping;
    stillLooks = countersNow.equals(counters) ? stillLooks + 1 : 0;
    counters = countersNow;
    if (stillLooks < LOOKS_IN_A_TIMEOUT / 2) {
      stack = null;
      python = looksWithoutARow == 0 ? null : python;
    } else if (hasMoved(workers)) {
      looping = looksWithoutARow >= LOOKS_IN_A_TIMEOUT && !isMeantToWait() ? describe() : null;
      stillLooks = 0;
    }
  }

  private boolean hasMoved(Children workers) {
    StackTraceElement[] before = stack;
    long allocatedBefore = allocated;
    stack = task.thread.getStackTrace();
    python = workers.look(task.id, python);

    allocated =
        (python == null ? Stream.of(task.thread) : task.threads())
            .mapToLong(TaskMovement::allocatedBy)
            .sum();
    if (isMeantToWait()) {
      return true;
    } else if (before == null) {
      return false;
    }
    // A loop is nearly always seen in the same call, but it allocates. So does barrier(), which
    // polls.
    boolean javaMoved =
        !Arrays.equals(before, stack)
            || (allocated != allocatedBefore && !SparkFrame.WAITS_AT_A_BARRIER.isIn(stack));
    return python == null ? javaMoved : python.moved || (python.waits && javaMoved);
  }

  private boolean isMeantToWait() {
    StackTraceElement[] frames = Objects.requireNonNull(stack);
    return Introspection.waitsForInput(task.context, frames)
        || Arrays.stream(frames)
            .anyMatch(frame -> frame.getClassName().equals(Watchdog.class.getName()));
  }

  private static long allocatedBy(Thread thread) {
    return ((com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean())
        .getThreadAllocatedBytes(thread.getId());
  }

  boolean hasAPythonWorker() {
    return python != null;
  }

  /** Null unless two looks have found it in the same place. */
  StillTasks.@Nullable Task still() {
    return stack == null || stillLooks <= LOOKS_IN_A_TIMEOUT / 2 ? null : describe();
  }

  /** Null unless its code has moved, and its counters have not for the whole time-out. */
  StillTasks.@Nullable Task looping() {
    return looping;
  }

  private StillTasks.Task describe() {
    StackTraceElement[] frames = Objects.requireNonNull(stack);
    StillTasks.Task still = new StillTasks.Task();
    still.numbers = task.describe(Threads.now());
    still.timedOut = stillLooks >= LOOKS_IN_A_TIMEOUT;
    still.gpuProcessesStandStill = python != null && python.gpuProcessesStandStill;
    if (python != null && python.rows != null) {
      still.numbers.firstRow = python.rows.firstRow;
      still.numbers.lastRow = python.rows.lastRow;
    }

    still.killed = task.context.isInterrupted();
    still.waits = python != null ? python.waits : task.thread.getState() != Thread.State.RUNNABLE;
    still.stacks =
        Text.block(redactor.redact(python == null ? "" : python.stacks), 3072)
            + "Java:"
            + Stacks.frames(frames, python == null ? MAX_FRAMES : MAX_FRAMES / 4);
    return still;
  }
}
