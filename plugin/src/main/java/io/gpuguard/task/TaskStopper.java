package io.gpuguard.task;

import static java.util.stream.Collectors.toList;

import io.gpuguard.shim.Shim;
import io.gpuguard.spark.Feature;
import io.gpuguard.spark.Features;
import io.gpuguard.spark.JdbcWrites;
import io.gpuguard.spark.TaskInternals;
import io.gpuguard.support.Threads;
import io.gpuguard.task.TaskState.Event;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.function.LongConsumer;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Decides which tasks of a halted executor stop, and stops them.
 *
 * <ol>
 *   <li>A job that has met the fault has all of its tasks here stopped at once. A thread has met
 *       the fault if its CUDA call failed, or if it is {@linkplain StuckThreads stuck}.
 *   <li>If a failing call got away, or a thread that works for no task has met the fault, every
 *       task is stopped.
 *   <li>Of the rest, those in their job's last stage may finish. Only the driver knows which those
 *       are.
 * </ol>
 *
 * A job has one last stage, so the stage of a task stands for its job here.
 */
public final class TaskStopper {
  private static final Logger LOG = LoggerFactory.getLogger(TaskStopper.class);
  private static final long POLL_NANOS = 2_000_000;

  private final RunningTasks tasks;
  private final Features features;
  private final @Nullable Shim shim;
  private final BooleanSupplier heldEveryFailingCall;
  private final LongConsumer endWorkersOf;
  private final Set<Thread> metTheFault = ConcurrentHashMap.newKeySet();

  /** The threads that will never run again, because they are held or suspended. */
  private final Set<Thread> immobile = ConcurrentHashMap.newKeySet();

  private final Set<RunningTask> dealtWith = ConcurrentHashMap.newKeySet();
  private volatile boolean stopsEveryTask;
  private volatile boolean driverHasAnswered;
  private final AtomicLong looks = new AtomicLong();

  /** Every thread that was stuck by this look has been found. */
  private final AtomicLong settledLook = new AtomicLong();

  public TaskStopper(
      RunningTasks tasks,
      Features features,
      @Nullable Shim shim,
      BooleanSupplier heldEveryFailingCall,
      LongConsumer endWorkersOf) {
    this.endWorkersOf = endWorkersOf;
    this.tasks = tasks;
    this.features = features;
    this.shim = shim;
    this.heldEveryFailingCall = heldEveryFailingCall;
  }

  /** Null stands for a thread that the JVM doesn't know. */
  public void metTheFault(@Nullable Thread thread) {
    RunningTask task = thread == null ? null : tasks.of(thread);
    if (thread == null || task == null) {
      stopEveryTask();
    } else {
      metTheFault.add(thread);
      stop(other -> other.context.stageId() == task.context.stageId());
    }
  }

  public void held(Thread thread) {
    immobile.add(thread);
  }

  /** It allocates nothing. */
  public void stopEveryTask() {
    stopsEveryTask = true;
  }

  private void stop(Predicate<RunningTask> which) {
    tasks.latestFirst().stream().filter(which).forEach(task -> task.on(Event.STOP));
  }

  /** Call after the verdict. It runs until the process ends. */
  public void run() {
    if (shim == null || !canBeStopped()) {
      return;
    }
    Suspender suspender = new Suspender(shim);
    StuckThreads stuck = new StuckThreads(thread -> tasks.of(thread) != null);
    while (true) {
      Threads.survive(() -> look(suspender, stuck));
      Threads.pause(StuckThreads.LOOK_MILLIS);
    }
  }

  private void look(Suspender suspender, StuckThreads stuck) {
    long look = looks.incrementAndGet();
    boolean everyTask = !heldEveryFailingCall.getAsBoolean() || stopsEveryTask;
    stop(task -> everyTask);
    for (RunningTask task : tasks.latestFirst()) {
      if ((task.state() == TaskState.STOPPING || task.state() == TaskState.STOPPED)
          && !dealtWith.contains(task)) {
        suspend(task, suspender);
      }
    }
    long settled = look;
    if (!everyTask && anyAtWork()) {
      Set<Thread> stopped = new HashSet<>(immobile);
      stopped.addAll(metTheFault);
      List<Thread> found = stuck.look(stopped);
      found.forEach(this::foundStuck);
      // One that waits behind those shows only at the next look.
      settled = found.isEmpty() ? look - stuck.looksInDoubt() : 0;
    }
    settledLook.accumulateAndGet(settled, Math::max);
  }

  private void foundStuck(Thread thread) {
    metTheFault(thread);
    // On another thread, in case a suspended one holds the logger's lock.
    Threads.start(
        "helper",
        () ->
            LOG.warn(
                "spark-gpu-guard takes thread {} to be waiting behind the failed CUDA call: {}",
                thread.getName(),
                Stacks.of(thread, 2048)));
  }

  private void suspend(RunningTask task, Suspender suspender) {
    if (!immobile.contains(task.thread) && !suspender.suspend(task.thread)) {
      return;
    } else if (hasCommitted(task) && task.on(Event.FOUND_COMMITTED) == TaskState.COMMITTED) {
      suspender.resume(task.thread);
      return;
    }
    immobile.add(task.thread);
    for (Thread helper :
        task.threads().filter(thread -> !immobile.contains(thread)).collect(toList())) {
      if (!suspender.suspend(helper)) {
        return;
      }
      immobile.add(helper);
    }
    endWorkersOf.accept(task.id);
    dealtWith.add(task);
    task.on(Event.THREAD_STOPPED);
    // Spark then ends any Python worker that has yet to learn its task.
    features.run(Feature.STOPPING, () -> TaskInternals.markKilled(task.context));
  }

  /**
   * Where a failing call may have returned, an accumulator could carry wrong values to the driver.
   */
  private boolean hasCommitted(RunningTask task) {
    return task.failure == null
        && Boolean.TRUE.equals(
            features.get(
                Feature.STOPPING,
                () ->
                    JdbcWrites.hasCommitted(task.context, task.thread.getStackTrace())
                        && (heldEveryFailingCall.getAsBoolean()
                            || !TaskInternals.hasUsersValues(task.context))));
  }

  /** Returns only if the task may finish, and no thread that it may have waited for is stuck. */
  public void awaitLeave(RunningTask task) {
    long arrival = looks.get();
    // Not a monitor: in HotSpot, a thread that is suspended in wait() blocks the other waiters.
    while (settledLook.get() <= arrival || !driverHasAnswered || !task.state().mayFinish()) {
      // Parking allocates nothing, so a full heap can't throw a task out of this loop.
      Thread.interrupted();
      LockSupport.parkNanos(POLL_NANOS);
    }
  }

  public boolean canBeStopped() {
    return shim != null && shim.canSuspend();
  }

  /** The others are stopped. */
  public void allowToFinish(List<Long> ids) {
    tasks.latestFirst().forEach(task -> task.on(ids.contains(task.id) ? Event.ALLOW : Event.STOP));
    driverHasAnswered = true;
  }

  /**
   * The ids of the tasks that Spark must not run again yet: those still at work, and those that
   * have just ended.
   */
  public List<Long> notStopped() {
    return tasks.notStopped();
  }

  /** Whether no task's code can run any more, in the JVM or in a Python worker. */
  public boolean hasStoppedAll() {
    return dealtWith.containsAll(tasks.latestFirst());
  }

  public boolean anyAtWork() {
    return tasks.latestFirst().stream().anyMatch(task -> task.state() != TaskState.STOPPED);
  }
}
