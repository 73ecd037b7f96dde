package io.gpuguard.task;

import static java.util.stream.Collectors.toSet;

import io.gpuguard.spark.Introspection;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadInfo;
import java.lang.management.ThreadMXBean;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;
import org.apache.commons.lang3.ThreadUtils;
import org.jspecify.annotations.Nullable;

/**
 * Finds the threads that wait behind a held or a suspended one. CUDA's lock hides every failing
 * call after the first, so this is the only way to know who else has met the fault. It counts looks
 * and not time, so that a pause of the whole JVM counts once.
 */
final class StuckThreads {
  static final long LOOK_MILLIS = 10;

  /** For how many looks a thread must have used no CPU. */
  private static final int LOOKS_IN_A_LIKELY_WAIT = 10;

  private static final int LOOKS_IN_ANOTHER_WAIT = 100;

  /** A wait that can time out may end at any moment, so these looks need not be in a row. */
  private static final int LOOKS_IN_TIMED_WAITS = 2;

  private static final int FRAMES = 64;

  /** A thread that has used no CPU since a look. */
  private static final class Rest {
    final long cpuTime;
    int looks;

    Rest(long cpuTime) {
      this.cpuTime = cpuTime;
    }
  }

  private final Predicate<Thread> worksForATask;
  private Map<Thread, Rest> resting = new HashMap<>();
  private final Map<Thread, Integer> looksInTimedWaits = new HashMap<>();
  private int looksInDoubt;

  /** A pool's thread waits in the middle of a future, perhaps for what a stopped task has. */
  private boolean aFutureWaits;

  StuckThreads(Predicate<Thread> worksForATask) {
    this.worksForATask = worksForATask;
  }

  /**
   * Returns the threads that have been found stuck since the last look.
   *
   * @param stopped those that will never run again, and those that earlier looks have found
   */
  List<Thread> look(Set<Thread> stopped) {
    Set<Long> immobile = stopped.stream().map(Thread::getId).collect(toSet());
    boolean futuresCount = aFutureWaits || stopped.stream().anyMatch(Wait::mayBeAwaited);
    List<Thread> threads = new ArrayList<>(ThreadUtils.getAllThreads());
    threads.removeIf(thread -> immobile.contains(thread.getId()));
    ThreadMXBean jvm = ManagementFactory.getThreadMXBean();
    ThreadInfo[] infos =
        jvm.getThreadInfo(threads.stream().mapToLong(Thread::getId).toArray(), FRAMES);

    Map<Thread, Rest> before = resting;
    resting = new HashMap<>();
    looksInDoubt = 0;
    aFutureWaits = false;
    List<Thread> found = new ArrayList<>();
    for (int i = 0; i < infos.length; i++) {
      Thread thread = threads.get(i);
      if (infos[i] == null) {
        continue;
      }
      Wait wait = Wait.of(infos[i]);
      int limit = looksUntilStuck(thread, wait, futuresCount);
      aFutureWaits |= wait == Wait.OTHER && Wait.isInAJobsFuture(infos[i].getStackTrace());
      boolean mayTimeOut =
          limit != Integer.MAX_VALUE
              && wait != Wait.FUTURE
              && infos[i].getThreadState() == Thread.State.TIMED_WAITING;
      int looks =
          limit == Integer.MAX_VALUE
              ? 0
              : rest(thread, jvm.getThreadCpuTime(thread.getId()), before.get(thread));
      if (looks > limit
          || (mayTimeOut && looksInTimedWaits.merge(thread, 1, Integer::sum) > LOOKS_IN_TIMED_WAITS)
          || (immobile.contains(infos[i].getLockOwnerId())
              && !Wait.isThePlugins(Wait.innermost(infos[i].getStackTrace())))) {
        found.add(thread);
      } else if (limit == LOOKS_IN_A_LIKELY_WAIT) {
        looksInDoubt = Math.max(looksInDoubt, looks);
      }
    }
    return found;
  }

  /**
   * For how many of the latest looks some thread has been in a wait that may yet prove it stuck.
   */
  int looksInDoubt() {
    return looksInDoubt;
  }

  private int looksUntilStuck(Thread thread, Wait wait, boolean futuresCount) {
    if (wait == Wait.LIBRARY || wait == Wait.PERMIT) {
      return LOOKS_IN_A_LIKELY_WAIT;
    } else if (wait == Wait.HARMLESS
        || !Introspection.servesOneTask(thread)
        || !worksForATask.test(thread)) {
      // An idle pool waits on its queue for ever.
      return Integer.MAX_VALUE;
    }
    return wait == Wait.OTHER
        ? LOOKS_IN_ANOTHER_WAIT
        : futuresCount ? LOOKS_IN_A_LIKELY_WAIT : Integer.MAX_VALUE;
  }

  private int rest(Thread thread, long cpuTime, @Nullable Rest before) {
    Rest rest = before != null && before.cpuTime == cpuTime ? before : new Rest(cpuTime);
    resting.put(thread, rest);
    return ++rest.looks;
  }
}
