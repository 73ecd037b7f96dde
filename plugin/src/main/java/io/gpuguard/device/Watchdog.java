package io.gpuguard.device;

import io.gpuguard.shim.Cuda;
import io.gpuguard.support.Threads;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BooleanSupplier;
import java.util.function.IntConsumer;
import java.util.function.LongConsumer;
import org.apache.commons.lang3.ArrayUtils;
import org.jspecify.annotations.Nullable;

/**
 * The only thread that probes CUDA, on a timer and for tasks that end. Tasks that ask at the same
 * time share a probe, and a probe that blocks costs only this thread. A probe synchronises only
 * after a sticky code, and allocates nothing.
 */
public final class Watchdog {
  private static final int ALIVE = 0;
  private static final long IDLE = -1;
  private static final long CLOSE_WAIT_MILLIS = 100;
  private static final long POLL_MILLIS = 20;

  public final Cuda cuda;
  private final long interval;
  private final long timeout;
  private final IntConsumer onDead;
  private final LongConsumer onDevices;
  private final List<Request> requests = new ArrayList<>();

  private final CountDownLatch stopped = new CountDownLatch(1);
  private final AtomicLong timeouts = new AtomicLong();
  private final Runnable turn = this::takeATurn;
  private final Runnable announceDevices = this::announceDevices;
  private long announcedDevices;
  private boolean woken;
  private boolean closed;
  private volatile boolean abandoned;
  private volatile long busySince = IDLE;
  private volatile long lastMicros;
  private volatile long devices;
  private volatile boolean cudaHasStarted;
  private volatile int stickyCode;
  private volatile boolean faultWasNotLogged;
  private volatile Runnable[] beforeEachProbe = {};

  private static final class Request {
    final long context;
    final IntConsumer onDead;
    final CountDownLatch answered = new CountDownLatch(1);

    /** Whether the probe under way began after this request was made. */
    boolean taken;

    Request(long context, IntConsumer onDead) {
      this.context = context;
      this.onDead = onDead;
    }
  }

  /**
   * Both callbacks run on the probe's thread.
   *
   * @param onDead takes the code of a dead context that no task is asking about
   * @param onDevices takes {@link #devices} when that changes
   */
  public Watchdog(
      Cuda cuda, long interval, long timeout, IntConsumer onDead, LongConsumer onDevices) {
    this.cuda = cuda;
    this.interval = interval;
    this.timeout = timeout;
    this.onDead = onDead;
    this.onDevices = onDevices;
  }

  /** The work runs on the probe's thread, and may call CUDA. */
  public synchronized void beforeEachProbe(Runnable work) {
    beforeEachProbe = ArrayUtils.add(beforeEachProbe, work);
  }

  public void start() {
    Threads.start("probe", this::run);
  }

  /**
   * Has the primary contexts and the calling thread's looked at, by a probe that begins after this
   * call. Returns whether that was done within the time-out. A later answer still reaches {@code
   * ifDead}, or {@code onDead}.
   */
  public boolean check(IntConsumer ifDead) {
    return check(ifDead, () -> false);
  }

  /** The same, but past the time-out it goes on waiting for as long as the caller insists. */
  public boolean check(IntConsumer ifDead, BooleanSupplier insists) {
    if (!cuda.mayBeLoaded()) {
      return true;
    }
    // If the probe under way is already overdue, there is no point in waiting.
    long deadline = Threads.now() + timeout - blockedMillis();
    if (!ask(new Request(0, ifDead), deadline, insists)) {
      return false;
    }
    // Only now is the driver known to answer, so that this call won't hold the task.
    long context = cuda.ownContext();
    return context == 0 || ask(new Request(context, ifDead), deadline, insists);
  }

  private boolean ask(Request request, long deadline, BooleanSupplier insists) {
    synchronized (this) {
      if (closed || abandoned) {
        return false;
      }
      requests.add(request);
      notifyAll();
    }
    while (!abandoned
        && (Threads.now() < deadline || (stopped.getCount() > 0 && insists.getAsBoolean()))) {
      if (Threads.await(request.answered, Threads.now() + POLL_MILLIS)) {
        return true;
      }
    }
    timeouts.incrementAndGet();
    synchronized (this) {
      // The context may be gone by the time the probe is free. The primary ones still get a look.
      woken |= !request.taken && requests.remove(request);
    }
    return false;
  }

  /** From now on nobody waits for the probe, which is blocked for good. */
  public void abandon() {
    abandoned = true;
  }

  /** Whether the driver's error log said nothing of the probe's own calls on a dead context. */
  public boolean foundAFaultThatWasNotLogged() {
    return faultWasNotLogged;
  }

  /**
   * A bit for each device that has a context. It asks on the calling thread, and no held call
   * blocks it.
   */
  public long findDevices() {
    long found = 0;
    for (int ordinal = 0; ordinal < Math.min(cuda.deviceCount(), Long.SIZE); ordinal++) {
      found |= cuda.call(ordinal, 0, Cuda.FIND) == 0 ? 1L << ordinal : 0;
    }
    return found;
  }

  /** Probes now, without waiting for the answer. */
  public synchronized void wake() {
    woken = true;
    notifyAll();
  }

  /** Lets a probe under way finish, so that none meets the driver's own exit handlers. */
  public void close() {
    synchronized (this) {
      closed = true;
      notifyAll();
    }
    Threads.await(stopped, Threads.now() + CLOSE_WAIT_MILLIS);
  }

  // Monitors and indexes only, here: the JDK's locks and iterators allocate.
  private void run() {
    while (awaitWork()) {
      // After a turn that failed, the probe counts as blocked, and its requests still wait.
      busySince = busySince == IDLE ? Threads.now() : busySince;
      if (Threads.survive(turn)) {
        busySince = IDLE;
      } else {
        rest();
      }
    }
    stopped.countDown();
  }

  private void takeATurn() {
    for (Runnable work : beforeEachProbe) {
      Threads.survive(work);
    }
    long start = System.nanoTime();
    int code = examinePrimaryContexts();
    lastMicros = (System.nanoTime() - start) / 1000;
    if (code != ALIVE) {
      announce(code);
    } else if (devices != announcedDevices) {
      Threads.survive(announceDevices);
    }
    for (Request request = nextTaken(null); request != null; request = nextTaken(request)) {
      int own = code == ALIVE && request.context != 0 ? examine(-1, request.context) : code;
      if (own > ALIVE) {
        request.onDead.accept(own);
      }
      request.answered.countDown();
    }
  }

  /** Returns the code of the first dead primary context, or {@link #ALIVE}. */
  private int examinePrimaryContexts() {
    int count = Math.min(cuda.deviceCount(), Long.SIZE);
    cudaHasStarted = count > 0;
    long active = 0;
    for (int ordinal = 0; ordinal < count; ordinal++) {
      int code = examine(ordinal, 0);
      if (code > ALIVE) {
        devices = 1L << ordinal;
        return code;
      } else if (code == ALIVE) {
        active |= 1L << ordinal;
      }
    }
    devices = active;
    return ALIVE;
  }

  /** Returns the code of a dead context, or else {@link #ALIVE} or {@link Cuda#NO_CONTEXT}. */
  private int examine(int ordinal, long context) {
    int code = cuda.probe(ordinal, context);
    if (code <= ALIVE) {
      return code;
    }
    stickyCode = code;
    int confirmation = cuda.confirm(ordinal, context);
    faultWasNotLogged = faultWasNotLogged || confirmation == Cuda.CONFIRMED_BUT_NOT_LOGGED;
    stickyCode = confirmation == Cuda.DISPROVED ? ALIVE : code;
    return stickyCode;
  }

  private synchronized void rest() {
    Threads.waitThroughInterrupts(this, POLL_MILLIS);
  }

  /** Returns false once it is closed. */
  private synchronized boolean awaitWork() {
    if (requests.isEmpty() && !woken && !closed && busySince == IDLE) {
      Threads.waitThroughInterrupts(this, interval);
    }
    woken = false;

    for (int i = 0; i < requests.size(); i++) {
      requests.get(i).taken = true;
    }
    return !closed;
  }

  private synchronized @Nullable Request nextTaken(@Nullable Request answered) {
    requests.remove(answered);
    return !requests.isEmpty() && requests.get(0).taken ? requests.get(0) : null;
  }

  private void announce(int code) {
    Request witness;
    // A waiting task is told first, because it may know the exception.
    synchronized (this) {
      witness = requests.isEmpty() ? null : requests.get(0);
    }
    (witness == null ? onDead : witness.onDead).accept(code);
  }

  private void announceDevices() {
    onDevices.accept(devices);
    announcedDevices = devices;
  }

  /** Whether the process has a primary context, or the calling thread any. Call after a check. */
  public boolean seesAContext() {
    return devices() != 0 || blockedMillis() >= timeout || cuda.ownContext() != 0;
  }

  /** A sticky code that the probe has met, unless a synchronise has since disproved it. Else 0. */
  public int stickyCode() {
    return stickyCode;
  }

  /** How long the probe under way has taken so far. */
  public long blockedMillis() {
    long since = busySince;
    return since == IDLE ? 0 : Threads.now() - since;
  }

  /** Until then a blocked probe may be waiting for any library to load, or for CUDA to start. */
  public boolean cudaHasStarted() {
    return cudaHasStarted;
  }

  /** A bit for the device whose context is dead, or else for each that has a context. */
  public long devices() {
    return devices;
  }

  public long lastMicros() {
    return lastMicros;
  }

  public long timeouts() {
    return timeouts.get();
  }
}
