package io.gpuguard.executor;

import io.gpuguard.record.Detection;
import io.gpuguard.record.Incident;
import io.gpuguard.support.Threads;
import io.gpuguard.task.Failure;
import java.util.HashSet;
import java.util.Set;
import java.util.function.BooleanSupplier;
import org.apache.commons.lang3.ObjectUtils;
import org.jspecify.annotations.Nullable;

/**
 * The finding that this executor's GPU is unusable. Only the first finding counts. Setting it and
 * waiting for it allocate nothing, so both work on a full heap.
 */
final class Verdict {
  /** Under action=log, failures keep coming for as long as the executor lives. */
  private static final int MAX_DERIVED = 1024;

  private static final long ROOT_POLL_MILLIS = 5;

  private final Set<Thread> derived = new HashSet<>();
  private volatile boolean reached;
  private boolean retired;
  private boolean isInAProgram;

  // Anyone may read these. Only the methods below change them.
  volatile Detection detection = Detection.UNKNOWN;
  volatile int code;
  volatile long reachedAt;
  volatile @Nullable Failure root;
  volatile @Nullable String stall;
  volatile @Nullable String function;

  /** What the record shows of the program under the executor that has met the fault. */
  volatile @Nullable Incident programIncident;

  /** The code is 0 if there is none. */
  synchronized void reach(Detection detection, int code, @Nullable Failure failure) {
    if (isOpen()) {
      this.detection = detection;
      this.code = code;
      root = failure;
      reachedAt = Threads.now();
      reached = true;
      notifyAll();
    }
  }

  /**
   * The driver's error log has reported this call. The probe may have found the fault before it.
   */
  synchronized void reachInCall(int failedWith, @Nullable String failedFunction) {
    reach(Detection.DRIVER_LOG, failedWith, null);
    code = code != 0 ? code : failedWith;
    function = function != null ? function : failedFunction;
  }

  /** A program under the executor has met the fault. {@link #setProgramIncident} follows. */
  synchronized void reachForAProgram() {
    isInAProgram |= isOpen();
    reach(Detection.DRIVER_LOG, 0, null);
  }

  synchronized void setProgramIncident(Incident found) {
    if (isInAProgram && programIncident == null) {
      detection = found.detectedBy;
      code = ObjectUtils.defaultIfNull(found.cudaCode, 0);
      function = found.cudaFunction;
      programIncident = found;
    }
  }

  /** The driver logs a failing call's code a moment after it has said that the error is sticky. */
  synchronized void awaitCode(long evidenceTime) {
    long deadline = reachedAt + evidenceTime * 2 / 3;
    while ((isInAProgram ? programIncident == null : detection == Detection.DRIVER_LOG && code == 0)
        && Threads.now() < deadline) {
      Threads.waitThroughInterrupts(this, ROOT_POLL_MILLIS);
    }
  }

  /** What the first failing call met, as far as that is known by now. */
  synchronized String describeCall() {
    return function == null
        ? "a CUDA call failed with a sticky error"
        : function + " failed with code " + code;
  }

  /** Takes what the stalled tasks were doing, already redacted. */
  synchronized void reachForStall(String description) {
    stall = isOpen() ? description : stall;
    reach(Detection.STALL, 0, null);
  }

  /**
   * Ignores all later findings, because CUDA's errors mean nothing in a process that is shutting
   * down.
   */
  synchronized void retire() {
    retired = true;
    notifyAll();
  }

  synchronized boolean isOpen() {
    return !reached && !retired;
  }

  boolean isReached() {
    return reached;
  }

  /** Notes a failure that follows the verdict. The first is the root, and the rest are derived. */
  synchronized void witness(Failure failure) {
    if (root == null) {
      root = failure;
      detection =
          detection == Detection.DRIVER_LOG && failure.provesContextDead()
              ? Detection.EXCEPTION
              : detection;
    } else if (!root.thread.equals(failure.thread) && derived.size() < MAX_DERIVED) {
      derived.add(failure.thread);
    }
  }

  /** Returns at the first failure, at the deadline, or once no failure can come. */
  synchronized void awaitRoot(long deadline, BooleanSupplier noIncidentCanArrive) {
    while (root == null && Threads.now() < deadline && !noIncidentCanArrive.getAsBoolean()) {
      Threads.waitThroughInterrupts(this, ROOT_POLL_MILLIS);
    }
  }

  /** Returns false if it was retired first. */
  synchronized boolean await() {
    while (isOpen()) {
      Threads.waitThroughInterrupts(this, 0);
    }
    return reached;
  }

  synchronized int derivedErrors() {
    return derived.size();
  }
}
