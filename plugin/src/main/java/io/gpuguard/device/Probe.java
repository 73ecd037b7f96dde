package io.gpuguard.device;

import io.gpuguard.shim.Cuda;

/**
 * Decides from the driver's codes whether a context is dead. It synchronises only after a sticky
 * code, and allocates nothing. One thread calls it.
 */
final class Probe {
  static final int ALIVE = 0;

  private final Cuda cuda;
  private volatile long devices;
  private volatile boolean pastLoading;
  private volatile int stickyCode;
  private volatile boolean faultWasNotLogged;
  private int logged;

  Probe(Cuda cuda) {
    this.cuda = cuda;
  }

  /** Returns the code of the first dead primary context, or {@link #ALIVE}. */
  int primaryContexts() {
    int count = Math.min(cuda.deviceCount(), Long.SIZE);
    pastLoading = count > 0;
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

  int context(long context) {
    return Math.max(ALIVE, examine(-1, context));
  }

  /** A bit for the device whose context is dead, or else for each that has a context. */
  long devices() {
    return devices;
  }

  /** One that is being confirmed or has been, and else 0. */
  int stickyCode() {
    return stickyCode;
  }

  boolean faultWasNotLogged() {
    return faultWasNotLogged;
  }

  boolean pastLoading() {
    return pastLoading;
  }

  private int examine(int ordinal, long context) {
    int code = call(ordinal, context, Cuda.FREE_NOTHING);
    if (code == Cuda.NO_CONTEXT) {
      return code;
    }
    if (!sticky(code)) {
      code = call(ordinal, context, Cuda.QUERY_STREAM);
    }
    if (!sticky(code)) {
      return ALIVE;
    }
    stickyCode = code;
    stickyCode = sticky(call(ordinal, context, Cuda.SYNCHRONIZE)) ? code : ALIVE;
    if (stickyCode != ALIVE && logged == Cuda.LOGGED_NOTHING) {
      faultWasNotLogged = true;
    }
    return stickyCode;
  }

  private int call(int ordinal, long context, int step) {
    int code = context == 0 ? cuda.callInPrimary(ordinal, step) : cuda.callIn(context, step);
    logged = cuda.takeLogged();
    return code;
  }

  /** For the latest call. Any code is sticky if the driver's log says so, even "out of memory". */
  private boolean sticky(int code) {
    return CudaCode.is(CudaCode.Kind.STICKY, code)
        || (code > ALIVE && logged == Cuda.LOGGED_STICKY_ERROR);
  }
}
